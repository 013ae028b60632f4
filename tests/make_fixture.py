"""Stores everything that this build writes, as an engine left it in mid-storm, for later builds to open.

Run it when a format changes, with a new folder in tests/fixtures. Never change the folder of a released format.
"""

import gzip
import shutil
import sys
import tempfile
from pathlib import Path

from harness import feeds
from harness.broker import Broker
from harness.deployment import Deployment


def main(fixture: Path) -> None:
    fixture.mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch, "kafka")) as broker,
        Deployment(broker, Path(scratch, "site"), prefix=fixture.name) as site,
    ):
        messages = feeds.sign(site.actor, feeds.simulate("--days", 45, "--event", "surge@40+36"), batch=20)
        read, unread = messages[: 41 * 12], messages[41 * 12 :]
        site.configure("kafka", partitions=1)
        site.send(read)
        site.start("--verifiers", 0).ready()
        site.settle(verdicts=False)
        site.engine.stop()
        topics = {name: broker.read(site.topic(name)) for name in ("readings.tide", "progress", "jobs", "alerts")}
        for name, values in (topics | {"unread": [value for _, value in unread]}).items():
            (fixture / f"{name}.jsonl.gz").write_bytes(gzip.compress(b"\n".join(values), mtime=0))
        feeds.replayed(site.folder, read, "--save-state", fixture.resolve() / "saved.state")
        state = site.folder / "state"
        newest = max(state.glob("snapshots/*"))
        shutil.copytree(newest, fixture / "snapshots" / newest.name)
        shutil.copytree(state / "files", fixture / "files")
        shutil.copy(state / "engine.key", fixture / "engine-key.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
