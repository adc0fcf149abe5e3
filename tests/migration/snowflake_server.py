"""Runs with_providers/warehouse.py beside a stand-in for Snowflake, and prints what happened as JSON."""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

COLUMN = {"name": "WORD", "type": "text", "nullable": True} | dict.fromkeys(("length", "precision", "scale"))
statements, warehouses, polls = [], set(), []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        asked = json.loads((gzip.decompress(body) if self.headers.get("Content-Encoding") else body) or "{}")
        address, data = urlsplit(self.path), {}
        if "statement" in asked:
            statements.append(asked["statement"])
            return self.reply(202, {"statementHandle": "slow"})
        if address.path.endswith("login-request"):
            warehouses.update(parse_qs(address.query)["warehouse"])
            data = {"token": "session", "masterToken": "master", "sessionId": 1, "parameters": []}
        elif "sqlText" in asked:
            statements.append(" ".join(asked["sqlText"].split()))
            rows = [[word] for word in re.findall("'(.*)'", asked["sqlText"])]
            data = {"queryId": "query", "rowtype": [COLUMN], "rowset": rows, "total": len(rows)}
        return self.reply(200, {"success": True, "data": data})

    def do_GET(self):
        polls.append(self.path)
        self.reply(202 if len(polls) < 4 else 200, {"message": "", "statementHandle": "slow"})

    def reply(self, status, answer):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *ignored): ...


key = rsa.generate_private_key(65537, 2048).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)
extra = {"account": "acme", "warehouse": "small", "private_key_content": key.decode()}
Path("input.json").write_text(json.dumps({"trigger": [{"dag_id": "snowflake"}]}))
with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {
        "AIRFLOW_CONN_SNOWFLAKE_DEFAULT": json.dumps(
            {"conn_type": "snowflake", "login": "me", "extra": extra}
        ),
        "SNOWFLAKE_PORT": str(server.server_port),
        "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    }
    file = Path(__file__).parent / "with_providers/warehouse.py"
    command = [sys.executable, "-m", "stillair", "run", file, "--input", "input.json", "--json"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
if done.returncode:
    sys.exit(done.stderr)
tasks = {task["task_id"]: task for task in json.loads(done.stdout)["runs"][0]["tasks"]}
print(json.dumps({"tasks": tasks, "statements": statements, "warehouses": sorted(warehouses)}))
