"""What the forwarder sends to: a webhook that keeps what it gets, and a real Alertmanager."""

import json
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .deployment import Deployment, Process
from .tools import BINARY, Record, free_port, wait_for

ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes
    time: float

    def json(self) -> Record:
        parsed: Record = json.loads(self.body)
        return parsed


class Receiver:
    """`answer` gives each request's status and headers."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.answer: Callable[[Request], tuple[int, dict[str, str]]] = lambda _: (200, {})
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                receiver.requests.append(request := Request(self.path, dict(self.headers), body, time.monotonic()))
                status, headers = receiver.answer(request)
                with suppress(ConnectionError):
                    self.send_response_only(status)
                    for name, value in (headers | {"content-length": "0"}).items():
                        self.send_header(name, value)
                    self.end_headers()

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self) -> "Receiver":
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        self.server.server_close()

    def at(self, path: str) -> list[Request]:
        return [request for request in self.requests if request.path == path]


class Alertmanager:
    def __init__(self, site: Deployment, config: str = "route: {receiver: nobody}\nreceivers: [name: nobody]") -> None:
        self.site, self.folder = site, site.folder / uuid.uuid4().hex[:8]
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.folder.mkdir()
        (self.folder / "config.yml").write_text(config)

    def start(self) -> "Alertmanager":
        files = [f"--config.file={self.folder}/config.yml", f"--storage.path={self.folder}"]
        addresses = [f"--web.listen-address={self.address}", "--cluster.listen-address="]
        self.process = self.site.spawn(ALERTMANAGER, *files, *addresses, address=self.address)
        wait_for("Alertmanager", lambda: self.process.http("/api/v2/status")[0] == 200)
        return self

    def alerts(self) -> list[Record]:
        """Those that are firing."""
        alerts: list[Record] = json.loads(self.process.http("/api/v2/alerts")[1])
        return alerts


def forward(site: Deployment, *options: object) -> Process:
    address = f"127.0.0.1:{free_port()}"
    return site.spawn("env", "NO_PROXY=127.0.0.1", BINARY, "forward", "--listen", address, *options, address=address)


def alert(stream: str, state: str = "firing", **fields: object) -> tuple[str, bytes]:
    """A record as the engine would write it. A stream has one episode."""
    own = {"kind": "novelty", "state": state, "onset": "2012-10-29T18:00:00Z", "warming_up": False}
    cause = {"statistic": "novelty", "score": 4.2, "threshold": 3.1, "summary": f"It is {state}."}
    return stream, json.dumps(about(stream, "alert") | own | cause | fields).encode()


def verdict(stream: str, finding: str, **fields: object) -> tuple[str, bytes]:
    own = {"alert_id": about(stream, "alert")["id"], "verdict": finding, "fault": None, "channel": "level"}
    span: Record = {"from": "2012-10-29T18:00:00Z", "to": "2012-10-30T01:24:00Z", "evidence": None, "rounds": []}
    return stream, json.dumps(
        about(stream, "verdict") | own | span | {"summary": f"It is {finding}."} | fields
    ).encode()


def about(stream: str, kind: str) -> Record:
    names = {
        "type": kind,
        "id": uuid.uuid5(uuid.NAMESPACE_OID, kind + stream).hex,
        "pipeline": "tide",
        "stream": stream,
    }
    return names | {"time": "2012-10-30T01:24:00Z", "attested": True, "model": "0" * 64}
