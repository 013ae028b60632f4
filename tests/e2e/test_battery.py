"""The battery pipeline, through `replay` and through Kafka."""

import json
from collections import Counter
from datetime import datetime, timedelta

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


def test_a_measurement_that_is_logged_twice_is_no_fault():
    header, *rows = driftline("simulate", "--pipeline", "battery", "--cycles", 6).stdout.splitlines(keepends=True)

    def echo(row):
        stream, time, values = row.split(",", 2)
        return f"{stream},{(datetime.fromisoformat(time) + timedelta(microseconds=100)).isoformat()},{values}"

    echoed = [row + echo(row) if number % 40 < 2 else row for number, row in enumerate(rows)]
    records = replay(stdin=header + "".join(echoed))
    assert {record["type"] for record in records} == {"assessment"}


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


def test_a_stuck_or_replayed_reading_is_not_said_to_be_what_was_expected():
    table = driftline(
        "simulate", "--pipeline", "battery", "--cycles", 15, "--event=stuck@6", "--event=replay@12"
    ).stdout
    firing = [record for record in replay(stdin=table) if record.get("state") == "firing"]
    assert [alert["suspect"] for alert in firing] == ["flatline", "replay"]
    assert "stays at" in firing[0]["summary"] and not any("expected" in alert["summary"] for alert in firing)


def test_health_is_measured_against_a_rating_in_any_row(table):
    header, *rows = (line for line in table.splitlines() if line.startswith(("stream", "cell-0")))
    unrated = [record for record in replay(stdin="\n".join([header, *rows])) if record["type"] == "assessment"][0]
    assert (unrated["health_relative_to"], unrated["disposition"]) == ("first_capacity", "reuse")
    rating = round(1000 * unrated["capacity_ah"] / 0.85)
    # A lower rating, stated later, would flatter the cell.
    stated = {5: rating, 50: 0.8 * rating}
    lines = [f"{header},Rated Capacity (mAh)", *(f"{row},{stated.get(n, '')}" for n, row in enumerate(rows))]
    rated = [record for record in replay(stdin="\n".join(lines)) if record["type"] == "assessment"][0]
    assert (rated["health_relative_to"], rated["disposition"]) == ("rated_capacity", "refurbish")
    assert rated["health"] == pytest.approx(0.85, abs=0.001)


def supply(records, *options, code=0):
    done = driftline("plan", "supply", *options, "-", stdin="\n".join(map(json.dumps, records)), code=code)
    return done.stderr if code else parse(done.stdout) if "--json" in options else done.stdout


@pytest.fixture(scope="module")
def fleet():
    table = driftline("simulate", "--pipeline", "battery", "--streams", 6, "--cycles", 70, "--life", 120).stdout
    return replay(stdin=table)


def test_the_supply_forecast_holds_the_date_that_came(fleet):
    graded = {record["stream"]: record["time"] for record in fleet[::-1] if record.get("disposition") == "refurbish"}
    forecast = supply(fleet, "--demand", 4, "--as-of", "2020-01-04T00:00:00Z", "--json")
    assert (forecast["answer"], forecast["stock"], forecast["cells"]["fading"]) == ("later", 0, 6)
    assert forecast["time_interval"][0] < sorted(graded.values())[3] < forecast["time_interval"][1]
    stocks = [row["stock"] for row in forecast["stock_by_date"]]
    assert stocks == sorted(stocks) and stocks[0] < 4 <= stocks[-1]

    assert "is met already" in supply(fleet, "--demand", "2.5Ah")
    assert "never met: this fleet can give 6 at most" in supply(fleet, "--demand", 7)


def test_withheld_assessments_and_excluded_actors_are_left_out(fleet):
    def trust(actor, standing):
        return {"type": "trust", "pipeline": "battery", "actor_id": actor, "standing": standing, "weight": 0.9}

    changes = {"cell-0": {"actor_id": "liar"}, "cell-1": {"disposition": None}, "cell-2": {"actor_id": "back"}}
    records = [record | changes.get(record["stream"], {}) for record in fleet]
    records = [trust("back", "excluded"), *records, trust("liar", "excluded"), trust("back", "trusted")]
    options = ["--demand", 3, "--as-of", "2020-01-04T00:00:00Z", "--json"]
    found, rest = supply(records, *options), [record for record in fleet if record["stream"] > "cell-1"]
    assert found | {"left_out": 0} == supply(rest, *options) | {"left_out": 0}
    assert "70 withheld, 70 of excluded actors" in supply(records, "--demand", 3)


def test_what_cannot_be_forecast_from_is_refused(fleet):
    assessment = next(record for record in fleet if record["type"] == "assessment")
    assert "no assessment" in supply([{"type": "alert"}], "--demand", 1, code=2)
    assert "line 2" in supply([assessment, "stream,timestamp"], "--demand", 1, code=2)
    assert "no cell has" in supply([assessment | {"health": -1}], "--demand", 1, code=2)
    for demand in ["0", "2.5", "nanAh", "lots"]:
        assert "120Ah" in supply([assessment], "--demand", demand, code=2)


def test_the_summary_tells_of_a_column_that_was_not_read_and_of_why_nothing_was_assessed(table):
    header, *rows = (row.split(",") for row in table.splitlines()[:3000])
    reversed_sign = [[*header, "rated_capacty"], *([*row[:3], str(-float(row[3])), row[4], "2"] for row in rows)]
    told = driftline("replay", "--pipeline", "battery", "-", stdin="\n".join(map(",".join, reversed_sign))).stderr
    assert 'no channel is in "rated_capacty"' in told and "current that is negative" in told
