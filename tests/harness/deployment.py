"""A folder with a config and keys, its own topics, and the processes that run on them."""

import json
import os
import signal
import subprocess
import urllib.error
import urllib.request
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .broker import Broker
from .signing import Actor
from .tools import BINARY, Record, driftline, free_port, parse, wait_for

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Process:
    def __init__(self, command: Sequence[object], folder: Path, address: str = "") -> None:
        self.address, self.log_path = address, folder / f"{uuid.uuid4().hex[:8]}.log"
        with self.log_path.open("wb") as log:
            self.popen = subprocess.Popen([str(part) for part in command], cwd=folder, stdout=log, stderr=log)

    def log(self) -> str:
        return self.log_path.read_text()

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def stop(self) -> None:
        self.popen.send_signal(signal.SIGTERM)
        if self.popen.wait(60) != 0:
            raise AssertionError(f"it did not stop cleanly:\n{self.log()}")

    def cpu_seconds(self, threads: str = "") -> float:
        """In all, or of the living threads that have this in their name."""
        process, ticks = Path(f"/proc/{self.popen.pid}"), 0
        for folder in (process / "task").iterdir() if threads else [process]:
            with suppress(FileNotFoundError, ProcessLookupError):
                name, _, fields = (folder / "stat").read_text().rpartition(")")
                ticks += sum(map(int, fields.split()[11:13])) if threads in name else 0
        return ticks / os.sysconf("SC_CLK_TCK")

    def memory(self, field: str = "VmRSS") -> int:
        """In bytes. `VmHWM` is the peak."""
        lines = Path(f"/proc/{self.popen.pid}/status").read_text().splitlines()
        return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))

    def http(self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> tuple[int, str]:
        if self.popen.poll() is not None:
            raise AssertionError(f"it has exited:\n{self.log()}")
        try:
            request = urllib.request.Request(f"http://{self.address}{path}", body, headers or {})
            with DIRECT.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def is_ready(self) -> bool:
        return self.http("/readyz")[0] == 200

    def ready(self) -> "Process":
        wait_for(f"the engine to be ready; see {self.log_path}", self.is_ready)
        return self

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        samples = (line.rpartition(" ") for line in self.http("/metrics")[1].splitlines())
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        named = ((series, value) for series, _, value in samples if series.partition("{")[0] == f"driftline_{name}")
        return sum(float(value) for series, value in named if all(label in series for label in wanted))


class Deployment:
    def __init__(self, broker: Broker, folder: Path, pipeline: str = "tide", prefix: str | None = None) -> None:
        self.broker, self.folder, self.pipeline = broker, folder, pipeline
        self.prefix = prefix or uuid.uuid4().hex[:8]
        self.input, self.actor = self.topic(f"readings.{pipeline}"), Actor("harbour")
        self.processes: list[Process] = []
        self.config: dict[str, Record] = {
            "": {},
            "kafka": {"brokers": broker.address, "topic_prefix": self.prefix, "partitions": 2},
            "snapshots": {},
            "cluster": {},
            f"pipelines.{pipeline}": {},
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "keys.toml").write_text(self.actor.grant(pipeline))
        self.configure()

    def __enter__(self) -> "Deployment":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def configure(self, table: str = "", **settings: object) -> None:
        self.config.setdefault(table, {}).update(settings)
        lines = []
        for name, values in self.config.items():
            lines += [f"[{name}]"] if name else []
            lines += [f"{json.dumps(key)} = {json.dumps(value)}" for key, value in values.items()]
        (self.folder / "config.toml").write_text("\n".join(lines))

    def spawn(self, *command: object, address: str = "") -> Process:
        self.processes.append(Process(command, self.folder, address))
        return self.processes[-1]

    def start(self, *options: object, under: Sequence[object] = ()) -> Process:
        address = f"127.0.0.1:{free_port()}"
        self.engine = self.spawn(*under, BINARY, "run", "--listen", address, *options, address=address)
        return self.engine

    def share_key(self) -> None:
        """Makes an engine key that peers and verifiers can be given before the engine has run."""
        driftline("keygen", "--actor", "engine", cwd=self.folder)
        self.configure(engine_key="engine.key")

    def peer(self, address: str, key: str = "engine.key") -> Process:
        return self.spawn(BINARY, "peer", "--listen", address, "--key", key)

    def command(self, *arguments: object, code: int = 0) -> Record:
        """`ctl` or `inspect`. A failure's message comes back under `error`."""
        done = driftline(*arguments, "--engine", self.engine.address, cwd=self.folder, code=code)
        return {"error": done.stderr} if code else parse(done.stdout)

    def pipelines(self) -> list[str]:
        return [
            table.split(".")[1] for table in self.config if table.startswith("pipelines.") and table.count(".") == 1
        ]

    def actors(self, pipeline: str = "") -> dict[str, Record]:
        options = ["--pipeline", pipeline or self.pipeline, "--engine", self.engine.address]
        done = driftline("ctl", "actors", *options, cwd=self.folder)
        return {record["actor_id"]: record for record in map(parse, done.stdout.splitlines())}

    def send(self, messages: Sequence[tuple[str, bytes]], partition: int = -1) -> None:
        if not self.broker.partitions(self.input):
            self.broker.create(self.input, self.config["kafka"]["partitions"])
        self.broker.send(self.input, messages, partition)

    def records(self, *topics: str) -> list[Record]:
        return [parse(value) for topic in topics for value in self.broker.read(self.topic(topic))]

    def last_epoch(self) -> Record | None:
        values = reversed(self.broker.read(self.topic("progress")))
        return next((parse(value) for value in values if b'"type":"epoch"' in value), None)

    def settle(self, verdicts: bool = True, seconds: float = 180) -> None:
        """Waits until all input has been committed and, unless told otherwise, every job has its verdict."""
        topics = {self.input, *(self.topic(f"readings.{pipeline}") for pipeline in self.pipelines())}
        ends = {topic: self.broker.ends(topic) for topic in topics}

        def has_read(spans: Record, topic: str) -> bool:
            return [end for _, end in spans.get(topic, {"offsets": []})["offsets"]] == ends[topic]

        def has_read_all() -> bool:
            spans = (self.last_epoch() or {"spans": {}})["spans"]
            return all(has_read(spans, topic) for topic in topics if topic == self.input or any(ends[topic]))

        wait_for(f"the input to be read; see {self.engine.log_path}", has_read_all, seconds)
        # A command is answered only after the epochs before it have been counted.
        self.engine.ready()
        self.command("ctl", "snapshot")
        if verdicts:
            wait_for("the verdicts", lambda: self.engine.metric("job_backlog") == 0, seconds)
