"""The battery pipeline, through `replay` and through Kafka."""

from collections import Counter

import pytest

from harness import feeds
from harness.deployment import Deployment
from harness.tools import driftline, parse

EVENTS = ["--event=wrap@1", "--event=gain@12+2", "--event=replay@20", "--event=rest@40"]
RESULTS = (*feeds.RESULTS, "assessments")


@pytest.fixture(scope="module")
def table():
    return driftline("simulate", "--pipeline", "battery", "--streams", 3, "--cycles", 45, *EVENTS).stdout


def replay(*options, stdin, cwd=None):
    done = driftline("replay", "--pipeline", "battery", *options, "-", stdin=stdin, cwd=cwd)
    return [parse(line) for line in done.stdout.splitlines()]


def test_faults_are_named_and_days_of_rest_are_neither_a_fault_nor_a_silence(table):
    records = [record for record in replay(stdin=table) if record["stream"] == "cell-0"]
    last_verdicts = {record["alert_id"]: record for record in records if record["type"] == "verdict"}.values()
    assert [verdict["fault"] for verdict in last_verdicts] == ["range", "gain", "gain", "replay", None]
    assert [*last_verdicts][-1]["evidence"]["recovered"]["cause"] == "recovery"
    assert {record["kind"] for record in records if record["type"] == "alert"} == {"novelty"}

    assessments = [record for record in records if record["type"] == "assessment"]
    assert Counter(record["basis"] for record in assessments) == {"whole": 42, "carried": 3}
    last = assessments[-1]
    assert last["capacity_interval_ah"][0] < last["capacity_ah"] < last["capacity_interval_ah"][1]
    assert last["remaining_cycles_interval"][0] < last["remaining_cycles"] < last["remaining_cycles_interval"][1]
    assert last["disposition"] == "reuse"


def test_workers_change_nothing(table):
    assert replay("--scores", "--workers", 3, stdin=table) == replay("--scores", "--workers", 1, stdin=table)


def test_an_event_past_the_last_cycle_is_refused():
    assert "--cycles" in driftline("simulate", "--pipeline", "battery", "--event", "gain@61", code=2).stderr


def test_the_engine_gives_what_replay_gives_through_kills(broker, tmp_path, table):
    with Deployment(broker, tmp_path, "battery") as site:
        registry = driftline("keygen", "--actor", "lab", "--pipeline", "battery", cwd=tmp_path).stdout
        (tmp_path / "keys.toml").write_text(registry)
        # When these two take effect depends on where epochs are cut.
        site.configure("pipelines.battery", probation=0)
        site.configure("pipelines.battery.mining", psi=0)
        options = ["--pipeline", "battery", "--actor", "lab", "--batch", 50, "--print", "-"]
        lines = driftline("publish", *options, stdin=table, cwd=tmp_path).stdout
        messages = [(parse(line)["stream"], line.encode()) for line in lines.splitlines()]
        share = len(messages) // 4 + 1
        for part, workers in enumerate([2, 1, 3, 2]):
            site.send(messages[part * share : (part + 1) * share])
            site.start("--workers", workers)
            site.settle()
            assert site.engine.metric("divergent_epochs_total") == 0
            site.engine.kill()
        expected = replay("--keys", "keys.toml", "--config", "config.toml", "--scores", stdin=lines, cwd=tmp_path)
        expected = [record for record in expected if record["type"] != "trust"]
        assert len(site.records("assessments")) == 3 * 45
        assert feeds.bag(site.records(*RESULTS)) == feeds.bag(expected)
