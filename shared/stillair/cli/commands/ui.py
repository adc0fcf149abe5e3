"""`stillair ui`."""

import os
import secrets
import signal
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from stillair.cli.options import connected
from stillair.cli.results import json_option, print_item, wants_json
from stillair.local.server import LoopbackServer
from stillair.local.site import Signer, Site, json_reply
from stillair.operations.stack.connecting import Connection
from stillair.operations.stack.users import is_hosted


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="The loopback port (8080).")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@connected
@json_option
def ui(connection: Connection, port: int, no_open: bool) -> None:
    """Serve a stack's console and API on this machine, signing requests with your AWS credentials.

    Each request needs the token that this command prints. With --json, one line gives the address and the
    token once the server is ready.
    """
    runtime = connection.store.runtime
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The token is hex, since URL-safe Base64 can begin with a dash and be taken for an option.
    token = secrets.token_hex(32)
    site = Site(Signer(connection.api_url, runtime.session, os.environ.get("AWS_CA_BUNDLE")).answer, token)
    with suppress(KeyboardInterrupt), closing(LoopbackServer(port)) as server, ExitStack() as opened:
        server.start(lambda request: site.answer(request) or json_reply(404, detail="The console is at /."))
        stack, url = runtime.settings.stack, f"{server.endpoint}/"
        console = f"{url}#token={token}"
        hosted = runtime.settings.console_url if is_hosted(runtime.settings.console_url) else None
        if wants_json():
            reach = {"url": url, "token": token, "console": console}
            print_item({"stack": stack, **reach, "api": connection.api_url, "hosted": hosted})
        else:
            click.echo(f"The console of {stack} is at {console}")
            click.echo("Whoever has the token can act as you. API clients send it as a bearer token.")
            if hosted:
                click.echo(f"The stack also hosts its console, behind sign-in, at {hosted}")
            click.echo("Ctrl-C stops it.")
            if not no_open and os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
                webbrowser.open(opened.enter_context(_page_that_leads_to(console)))
        signal.pause()


@contextmanager
def _page_that_leads_to(address: str) -> Iterator[str]:
    """Hide the token in a page that only the user can read, since anyone can read a browser's arguments."""
    with TemporaryDirectory(prefix="stillair-ui-") as folder:
        page = Path(folder, "console.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">')
        yield page.as_uri()
