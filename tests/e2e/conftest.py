import contextlib
import os
import sys
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import feeds
from harness.broker import Broker
from harness.deployment import DIRECT, Deployment
from harness.signing import Actor
from harness.tools import ROOT, free_port, wait_for


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        yield deployment
        for process in deployment.processes:
            print(process.popen.args[1:], process.log(), sep="\n")


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    """Six gauges through a storm and a fault: their messages, in halves too, and what `replay` makes of them."""
    folder, actor = tmp_path_factory.mktemp("story"), Actor("harbour")
    (folder / "keys.toml").write_text(actor.grant())
    # The halves part in mid-storm, while alerts are firing.
    streams = feeds.simulate("--streams", 6, "--days", 82, "--event", "surge@40+36", "--event", "stuck@70+12")
    messages = feeds.sign(actor, streams, batch=20)
    records, half = feeds.replayed(folder, messages), len(messages) // 2
    assert {record.get("verdict") for record in records} >= {"physical", "sensor_fault"}

    def check(site):
        site.settle()
        assert feeds.bag(site.records(*feeds.RESULTS)) == feeds.bag(records)

    return SimpleNamespace(
        folder=folder,
        streams=streams,
        messages=messages,
        first=messages[:half],
        second=messages[half:],
        records=records,
        check=check,
    )


@pytest.fixture
def shared():
    folder = Path(os.environ.get("DRIFTLINE_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("the real data is not here")
    return folder


@pytest.fixture
def s3(site, monkeypatch):
    address = f"http://127.0.0.1:{(port := free_port())}"
    site.spawn(sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port)

    def make_bucket():
        with contextlib.suppress(OSError):
            return DIRECT.open(urllib.request.Request(f"{address}/bucket", method="PUT"))

    wait_for("the bucket", make_bucket)
    settings = {"ENDPOINT": address, "ALLOW_HTTP": "true", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
