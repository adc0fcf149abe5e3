"""A real Airflow 2 or 3 on SQLite and loopback, with its REST API behind a password."""

import json
import os
import re
import secrets
import socket
import subprocess
import time
import urllib.request
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.cookiejar import CookieJar
from urllib.parse import urlencode

import psutil

from tests.migration.installs import environment

USER = "mover"
PATIENCE_SECONDS = 600
COMPONENTS = {
    2: (["webserver"], ["scheduler", "--skip-serve-logs"]),
    3: (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"]),
}


def wait_for(look):
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < give_up_at:
        with suppress(OSError):
            if found := look():
                return found
        time.sleep(1)
    raise AssertionError(f"Waited {PATIENCE_SECONDS} s. See airflow.log in the test's folder.")


class Airflow:
    def __init__(self, major, home, database=None, page_limit=3):
        programs = environment("airflow2" if major == 2 else "airflow")
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        self.major, self.home, self.dags = major, home, home / "dags"
        self.url, self.password = f"http://127.0.0.1:{port}", secrets.token_hex(8)
        self.dags.mkdir(parents=True)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        settings = {
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__PARALLELISM": "2",
            # Small by default, so that every list takes several pages.
            "API__MAXIMUM_PAGE_LIMIT": str(page_limit),
        }
        if database:
            settings["DATABASE__SQL_ALCHEMY_CONN"] = f"postgresql+psycopg2://{database}"
        if major == 2:
            settings |= {
                "API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
                # With a key, 2.11 fails on the pinned cryptography.
                "CORE__FERNET_KEY": "",
                "WEBSERVER__WEB_SERVER_HOST": "127.0.0.1",
                "WEBSERVER__WEB_SERVER_PORT": str(port),
                "WEBSERVER__WORKERS": "1",
            }
        else:
            settings |= {
                "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
                "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
                # Its API server can be slow to answer on a busy machine.
                "WORKERS__EXECUTION_API_TIMEOUT": "60",
                "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
                "API__BASE_URL": self.url,
                "API__HOST": "127.0.0.1",
                "API__PORT": str(port),
                "API_AUTH__JWT_SECRET": secrets.token_hex(64),
            }
            (home / "passwords.json").write_text(json.dumps({USER: self.password}))
        self._variables = {f"AIRFLOW__{name}": value for name, value in settings.items()} | {
            "PATH": f"{programs}{os.pathsep}{os.defpath}",
            "HOME": str(home),
            "AIRFLOW_HOME": str(home),
        }
        self.command("db", "migrate")

    def command(self, *words):
        done = subprocess.run(
            ["airflow", *map(str, words)], env=self._variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr

    @contextmanager
    def serving(self):
        if self.major == 2:
            person = ["-u", USER, "-p", self.password, "-e", "mover@example.com", "-f", "A", "-l", "B"]
            self.command("users", "create", "-r", "Admin", *person)
        with (self.home / "airflow.log").open("ab") as log:
            started = [
                psutil.Popen(["airflow", *words], env=self._variables, stdout=log, stderr=log)
                for words in COMPONENTS[self.major]
            ]
        try:
            wait_for(lambda: self.call("dags"))
            yield self
        finally:
            family = [each for top in started for each in (top, *top.children(recursive=True))]
            for process in started:
                process.terminate()
            for survivor in psutil.wait_procs(family, timeout=5)[1]:
                survivor.kill()

    def token(self):
        return self._send("auth/token", {"username": USER, "password": self.password}, {})["access_token"]

    def session(self):
        """The cookie that Airflow 2 gives a browser that signs in."""
        jar = CookieJar()
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(jar)
        )
        with browser.open(f"{self.url}/login/") as page:
            csrf = re.search(r'name="csrf_token"[^>]*value="([^"]+)"', page.read().decode())[1]
        form = urlencode({"username": USER, "password": self.password, "csrf_token": csrf})
        browser.open(f"{self.url}/login/", form.encode()).close()
        return next(cookie.value for cookie in jar if cookie.name == "session")

    def call(self, path, body=None, method=None):
        basic = b64encode(f"{USER}:{self.password}".encode()).decode()
        headers = {"Authorization": f"Basic {basic}" if self.major == 2 else f"Bearer {self.token()}"}
        return self._send(f"api/v{self.major - 1}/{path}", body, headers, method)

    def _send(self, path, body, headers, method=None):
        content = None if body is None else json.dumps(body).encode()
        headers = headers | {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/{path}", content, headers, method=method)
        with self._opener.open(request, timeout=60) as reply:
            return json.load(reply)
