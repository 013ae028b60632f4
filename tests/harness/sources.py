"""What `publish` follows: a web server to stand in for an API, a real Mosquitto, and a link that can be cut."""

import getpass
import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from .programs import installed
from .tools import free_port, wait_for


@dataclass
class Request:
    path: str
    fields: dict[str, str]
    """Of the query, or of a form."""
    authorization: str | None


@dataclass
class Answer:
    body: bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class Website:
    def __init__(self, answer: Callable[[Request], Answer]) -> None:
        self.requests: list[Request] = []
        requests = self.requests

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                url, form = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                request = Request(url.path, dict(parse_qsl(form or url.query)), self.headers.get("Authorization"))
                reply = answer(request)
                requests.append(request)
                with suppress(OSError):
                    self.send_response(reply.status)
                    for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply.body)

            do_POST = do_GET

            def log_message(self, *_: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self) -> "Website":
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        self.server.server_close()

    def wait_for_more(self, count: int) -> None:
        target = len(self.requests) + count
        wait_for(f"{count} more requests", lambda: len(self.requests) >= target)


class Link:
    """Forwards connections to a port. It hangs up unless `is_up`, and drops what clients say while `is_deaf`."""

    def __init__(self, port: int) -> None:
        self.target, self.is_up, self.is_deaf = port, True, False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"

    def __enter__(self) -> "Link":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                if not self.is_up:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self.target))
                for ends in [(client, server, True), (server, client, False)]:
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source: socket.socket, sink: socket.socket, is_from_client: bool) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if not (is_from_client and self.is_deaf):
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Mosquitto:
    """`port` is open to all. `settings` may add listeners."""

    def __init__(self, folder: Path, *settings: str) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        own = [f"user {getpass.getuser()}", "per_listener_settings true", "persistence true", "max_queued_messages 0"]
        listener = ["set_tcp_nodelay true", f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        (folder / "mosquitto.conf").write_text("\n".join([*own, *listener, *settings, ""]))

    def start(self) -> None:
        program = installed("mosquitto")
        log = self.folder / "mosquitto.log"
        with log.open("wb") as file:
            self.popen = subprocess.Popen([program, "-c", "mosquitto.conf"], cwd=self.folder, stderr=file)
        wait_for(f"Mosquitto; see {log}", lambda: " running" in log.read_text(), 30)

    def stop(self) -> None:
        self.popen.terminate()
        self.popen.wait()

    def __enter__(self) -> "Mosquitto":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def send(self, topic: str, payloads: Sequence[object], *options: str) -> None:
        """At QoS 1. `mosquitto_pub` loses count past 65,535 messages."""
        command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(self.port), "-q", "1", "-t", topic, *options]
        lines = "\n".join(map(str, payloads))
        subprocess.run([*command, "-l" if len(payloads) > 1 else "-s"], input=lines, text=True, check=True, timeout=120)
