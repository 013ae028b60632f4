"""What earlier builds stored still opens. tests/make_fixture.py wrote the fixtures."""

import gzip
import json
import shutil

import pytest

from harness.deployment import Deployment
from harness.tools import ROOT, wait_for

STREAM = ["--pipeline", "tide", "--stream", "gauge-0"]

pytestmark = pytest.mark.parametrize(
    "fixture", sorted(ROOT.glob("tests/fixtures/format-*")), ids=lambda path: path.name
)


def stored(fixture, name):
    return gzip.decompress((fixture / f"{name}.jsonl.gz").read_bytes()).splitlines()


def keyed(values):
    return [("gauge-0", value) for value in values]


def inherit(site, fixture, *folders):
    shutil.copy(fixture / "engine-key.json", site.folder)
    site.configure(engine_key="engine-key.json")
    site.configure("kafka", partitions=1)
    for folder in folders:
        shutil.copytree(fixture / folder, site.folder / "state" / folder)


def check_the_storm_ends(site, fixture):
    firing = json.loads(stored(fixture, "alerts")[-1])
    assert firing["state"] == "firing"
    site.send(keyed(stored(fixture, "unread")))
    site.settle()
    assert [alert["state"] for alert in site.records("alerts") if alert["id"] == firing["id"]] == ["resolved"]
    assert site.records("rejected") == [] and "gap" not in {record["type"] for record in site.records("audit")}
    assert site.command("inspect", *STREAM)["messages"] == len(stored(fixture, "readings.tide")) + len(
        stored(fixture, "unread")
    )


def test_the_progress_log_with_its_messages_jobs_setup_and_key(broker, tmp_path, fixture):
    with Deployment(broker, tmp_path, prefix=fixture.name) as site:
        inherit(site, fixture, "files")
        for name in ["readings.tide", "jobs", "results", "progress"]:
            broker.create(site.topic(name), 1)
        entries = [json.loads(entry) for entry in stored(fixture, "progress")]
        for topic, span in (span for entry in entries for span in entry.get("spans", {}).items()):
            span["topic_id"] = broker.topic_id(topic)
        broker.send(site.topic("progress"), keyed(json.dumps(entry).encode() for entry in entries))
        broker.send(site.topic("jobs"), keyed(stored(fixture, "jobs")))
        site.send(keyed(stored(fixture, "readings.tide")))
        site.start().ready()
        wait_for("the stored jobs' verdicts", lambda: len(site.records("verdicts")) >= len(stored(fixture, "jobs")))
        assert not any("verifier failed" in verdict["summary"] for verdict in site.records("verdicts"))
        assert "using the present" not in site.engine.log()
        check_the_storm_ends(site, fixture)


def test_the_snapshot(site, fixture):
    inherit(site, fixture, "files", "snapshots")
    # Its topics were on another broker.
    site.start("--accept-loss").ready()
    site.broker.send(site.topic("jobs"), keyed(stored(fixture, "jobs")))
    check_the_storm_ends(site, fixture)


def test_the_saved_state(site, fixture):
    site.start().ready()
    assert site.command("ctl", "import", fixture / "saved.state") == {"imported": 1}
    newest = json.loads(stored(fixture, "readings.tide")[-1])["readings"][-1]["timestamp"]
    assert site.command("inspect", *STREAM)["monitor"]["newest_reading"] == newest
