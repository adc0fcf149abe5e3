"""A moto that stands for a development account. It prints its address, and notes each request in a file."""

import json
import sys

from stillair.local.hub import MotoHub


def note(call):
    headers = call.request.headers
    key = headers.get("Authorization", "").partition("Credential=")[2].partition("/")[0]
    seen = {"what": f"{call.service}:{call.operation()}", "key": key, "region": call.region}
    with open(sys.argv[1], "a") as file:
        print(json.dumps(seen | {"date": headers.get("X-Amz-Date")}), file=file)


with MotoHub() as hub:
    hub.answer_for_stack = note
    print(hub.endpoint, flush=True)
    sys.stdin.read()
