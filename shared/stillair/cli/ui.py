"""`stillair ui`."""

import json
import os
import signal
import webbrowser
from contextlib import closing, suppress

import click

from stillair.cli.options import json_option, on_stack
from stillair.errors import StillairError
from stillair.local.server import LoopbackServer
from stillair.local.signing import Signer
from stillair.local.site import Site, json_reply
from stillair.operations.connecting import Connection


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="The loopback port (8080).")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@on_stack
@json_option
def ui(connection: Connection, port: int, no_open: bool, as_json: bool) -> None:
    """Serve a stack's console and API on this machine, signing requests with your AWS credentials.

    With --json, one line gives the address once it is ready.
    """
    runtime = connection.store.runtime
    if connection.api_url is None:
        raise StillairError(
            f"The stack {runtime.settings.stack!r} has no API yet. "
            "Run `stillair update --upgrade`, `sam build` and `sam deploy`."
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    site = Site(Signer(connection.api_url, runtime.session, os.environ.get("AWS_CA_BUNDLE")).answer)
    with suppress(KeyboardInterrupt), closing(LoopbackServer(port)) as server:
        server.start(lambda request: site.answer(request) or json_reply(404, detail="The console is at /."))
        url = f"{server.endpoint}/"
        if as_json:
            click.echo(json.dumps({"stack": runtime.settings.stack, "url": url, "api": connection.api_url}))
        else:
            click.echo(f"The console of {runtime.settings.stack} is at {url}. Ctrl-C stops it.")
            if not no_open and os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
                webbrowser.open(url)
        signal.pause()
