"""The keep-alive HTTP server on loopback through which processes reach moto, and browsers the console."""

import errno
import json
import math
import os
import re
import socket
import socketserver
import struct
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from stillair.errors import StillairError

LOOPBACK = "127.0.0.1"
_NOT_YOURS = (
    "This local stack answers only the Linux user who started it. Start your own with `stillair dev`. "
    "If it is yours, as from Windows to WSL, run `stillair ui` on it and open the address that it prints"
)
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_SET_BY_US = ("connection", "date", "server", "status", "transfer-encoding")
# These are the standard library's limits.
_LINE_BYTES, _HEADERS = 65536, 100
# This is API Gateway's limit.
API_BODY_BYTES = 10 * 1024 * 1024


class _TooLargeError(Exception):
    pass


@dataclass(frozen=True)
class Request:
    method: str
    # The path includes the query string.
    path: str
    headers: Message
    body: bytes


class Response(NamedTuple):
    status: int
    headers: Mapping[str, Any]
    body: bytes | str


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Holds its port from the start; requests wait until `start` says what answers them.

    With `is_private` it refuses this machine's other users.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256
    answer: Callable[[Request], Response]

    def __init__(self, port: int = 0, is_private: bool = False) -> None:
        try:
            super().__init__((LOOPBACK, port), _Connection)
        except (OSError, OverflowError) as error:
            in_use = getattr(error, "errno", None) == errno.EADDRINUSE
            cause = (
                "is in use. Stop the program that holds it, or choose"
                if in_use
                else f"failed: {error}. Choose"
            )
            raise StillairError(f"Port {port} {cause} another port; 0 picks a free one.") from error
        self.endpoint = f"http://{LOOPBACK}:{self.server_address[1]}"
        self.checks_users = is_private and tells_users(self.socket)
        self._open: set[socket.socket] = set()
        self._closing = False
        self._thread = threading.Thread(target=self._accept, name="stillair-server", daemon=True)

    def start(self, answer: Callable[[Request], Response]) -> None:
        self.answer = answer
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        if self._thread.is_alive():
            # A last connection ends the wait in `_accept`, where `serve_forever` would poll.
            with suppress(OSError):
                socket.create_connection((LOOPBACK, self.server_address[1])).close()
            self._thread.join()
        self.server_close()
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self._closing:
            self.handle_request()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._open.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._open.discard(request)
        super().close_request(request)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: LoopbackServer
    raw_requestline: bytes

    def handle(self) -> None:
        ends = self.client_address, self.connection.getsockname()
        self._is_welcome = not self.server.checks_users or is_own(*ends)
        # A process may be killed in the middle of a request.
        with suppress(ConnectionError):
            super().handle()

    def parse_request(self) -> bool:
        """The standard library reads headers as an email's, which is a tenth of the cost of a request."""
        if self.raw_requestline != b"POST / HTTP/1.1\r\n":
            return super().parse_request()
        self.requestline = self.raw_requestline.decode().strip()
        self.command, self.path, self.request_version = self.requestline.split()
        self.headers = self.MessageClass()
        while line := self.rfile.readline(_LINE_BYTES).decode("latin-1").strip():
            name, colon, value = line.partition(":")
            if not colon or len(self.headers) == _HEADERS:
                self.send_error(400, explain="The headers cannot be read")
                return False
            self.headers.set_raw(name, value.strip())
        self.close_connection = self.headers.get("Connection", "").lower() == "close"
        return self.headers.get("Expect", "").lower() != "100-continue" or self.handle_expect_100()

    def log_message(self, format: str, *args: Any) -> None:
        """The hub's terminal belongs to the command that started it."""

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """Answer as API Gateway does. The standard library answers an unknown method with a 501."""
        self.close_connection = True
        body = json.dumps({"message": explain or message or self.responses[code][0]})
        headers = {"Content-Type": "application/json", "X-Content-Type-Options": "nosniff"}
        self._send(Response(405 if code == 501 else code, headers, body))

    def _serve(self) -> None:
        if not self._is_welcome:
            self.send_error(403, explain=_NOT_YOURS)
            return
        # Any web page can send to loopback, by its address or by pointing a name of its own there.
        host = self.headers.get("Host", "")
        is_foreign = self.headers.get("Origin") not in (None, f"http://{host}")
        if is_foreign or not _LOOPBACK_HOST.fullmatch(host):
            self.send_error(403, explain=f"Call {self.server.endpoint} from a program, not from a web page")
            return
        try:
            body = self._read_body()
        except _TooLargeError:
            self.send_error(413, explain=f"The body is over {API_BODY_BYTES:,} bytes")
            return
        except ValueError:
            self.send_error(400, explain="The body is not of the length that the request states")
            return
        self._send(self.server.answer(Request(self.command, self.path, self.headers, body)))

    do_DELETE = do_GET = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT = _serve

    def _read_body(self) -> bytes:
        is_for_api = self.path.startswith("/api/") and "/s3/" not in self.headers.get("Authorization", "")
        self._room = API_BODY_BYTES if is_for_api else math.inf
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self._read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        return b"".join(chunks)

    def _read(self, size: int) -> bytes:
        self._room -= size
        if self._room < 0:
            raise _TooLargeError
        data = self.rfile.read(max(size, 0))
        if len(data) != size:
            raise ValueError
        return data

    def _send(self, response: Response) -> None:
        body = response.body.encode() if isinstance(response.body, str) else response.body
        headers = {name: value for name, value in response.headers.items() if name.lower() not in _SET_BY_US}
        stated = [headers.pop(name) for name in list(headers) if name.lower() == "content-length"]
        bodiless = self.command == "HEAD" or response.status in (204, 304)
        headers["Content-Length"] = stated[0] if bodiless and stated else len(body)
        headers["Date"] = self.date_time_string()
        if self.close_connection:
            headers["Connection"] = "close"
        reason = self.responses.get(response.status, ("",))[0]
        lines = [
            f"HTTP/1.1 {response.status} {reason}",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        # One write wakes the client only once.
        self.wfile.write("\r\n".join([*lines, "", ""]).encode("latin-1") + (b"" if bodiless else body))


# From Linux's sock_diag(7): a request for one TCP socket, and the reply's type, remote port, user and inode.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _ANY = 4, 20, 1, 0xFFFFFFFF
_HEAD, _ENDS, _TAIL = struct.Struct("=IHH8xBB2xI"), struct.Struct("!HH16s16s"), struct.Struct("=4xII")
_REPLY = struct.Struct("=4xH16xH56xII")

Address = tuple[str, int]


def tells_users(listener: socket.socket) -> bool:
    """Whether this system says who owns a socket. macOS and some sandboxes do not."""
    return _owner(listener.getsockname(), ("0.0.0.0", 0)) is not None


def is_own(theirs: Address, ours: Address) -> bool:
    """Whether this user made the connection. Root counts: it can do more, and forwards some VMs' ports."""
    return _owner(theirs, ours) in (os.geteuid(), 0)


def _owner(end: Address, other_end: Address) -> int | None:
    addresses = (socket.inet_aton(each[0]) for each in (end, other_end))
    size = _HEAD.size + _ENDS.size + _TAIL.size
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(
                _HEAD.pack(size, _BY_FAMILY, _REQUEST, socket.AF_INET, socket.IPPROTO_TCP, _ANY)
                + _ENDS.pack(end[1], other_end[1], *addresses)
                + _TAIL.pack(_ANY, _ANY)
            )
            kind, remote_port, user, inode = _REPLY.unpack_from(kernel.recv(4096))
    except (AttributeError, OSError, struct.error):
        return None
    # A closed socket has no inode and passes for root's. For one that is gone, Linux gives a listener.
    is_it = kind == _BY_FAMILY and inode and socket.ntohs(remote_port) == other_end[1]
    return int(user) if is_it else None
