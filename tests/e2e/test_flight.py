"""The flight pipeline, through `replay`, `corridors` and Kafka."""

import csv
import gzip
import io
import math

import pytest

from harness import feeds
from harness.deployment import Deployment
from harness.tools import driftline, parse, wait_for


def simulate(*options):
    return driftline("simulate", "--pipeline", "flight", *options).stdout


@pytest.fixture(scope="module")
def jammed():
    return simulate("--streams", 18, "--seconds", 5, "--event", "jam@22+6")


def replay(*options, stdin, cwd=None):
    done = driftline("replay", "--pipeline", "flight", *options, "-", stdin=stdin, cwd=cwd)
    return [parse(line) for line in done.stdout.splitlines()]


def faults(records):
    last_verdicts = {record["alert_id"]: record for record in records if record["type"] == "verdict"}.values()
    return [(verdict["fault"], verdict["channel"]) for verdict in last_verdicts if verdict["fault"]]


def test_faults_are_named_and_manoeuvres_are_physical():
    records = replay(stdin=simulate("--event", "altitude@10+30", "--event", "freeze@14+1"))
    assert faults(records)[:2] == [("offset", "altitude"), ("flatline", "latitude")]
    records = replay(stdin=simulate("--streams", 5, "--craft", "hold,go-around,glider,parabolas,drone"))
    assert not faults(records)
    physical = [record for record in records if record.get("verdict") == "physical"]
    assert {"a go-around", "a near-weightless arc"} <= {it["evidence"]["recovered"]["manoeuvre"] for it in physical}


def test_a_feed_in_feet_and_knots_with_true_and_false_gives_the_same_faults():
    table, out = simulate("--event", "altitude@10"), io.StringIO()
    units = {"altitude": ("ft", 0.3048), "ground_speed": ("kt", 1852 / 3600), "vertical_rate": ("ft/min", 0.3048 / 60)}
    rows = list(csv.DictReader(io.StringIO(table)))
    for row in rows:
        row["on_ground"] = str(row["on_ground"] == "1")
        row.update({f"{name} ({unit})": float(row.pop(name)) / size for name, (unit, size) in units.items()})
    csv.writer(out).writerows([list(rows[0]), *(row.values() for row in rows)])
    assert faults(replay(stdin=out.getvalue())) == faults(replay(stdin=table)) != []


def test_real_drone_logs_are_not_blamed_until_their_position_is_moved(shared):
    def table(path, degrees_moved):
        yield "stream,timestamp,latitude,longitude,altitude,ground_speed,track,vertical_rate"
        for text in csv.DictReader(io.StringIO(gzip.decompress(path.read_bytes()).decode())):
            x, y, z, w = (float(text[f"orientation_{axis}"]) for axis in "xyzw")
            a, b, c = (float(text[f"velocity_{axis}"]) for axis in "xyz")
            # The log's velocity is in the drone's own frame.
            east = a * (1 - 2 * (y * y + z * z)) + 2 * b * (x * y - z * w) + 2 * c * (x * z + y * w)
            north = 2 * a * (x * y + z * w) + b * (1 - 2 * (x * x + z * z)) + 2 * c * (y * z - x * w)
            up = 2 * a * (x * z - y * w) + 2 * b * (y * z + x * w) + c * (1 - 2 * (x * x + y * y))
            time, track = float(text["time"]), math.degrees(math.atan2(east, north))
            place = (float(text["position_y"]) + degrees_moved * (time > 60), text["position_x"], text["position_z"])
            yield ",".join(map(str, [path.name, 1.6e9 + time, *place, math.hypot(east, north), track, up]))

    logs = sorted((shared / "data/flight/cmu_drone").glob("*.csv.gz"))[:8]
    for degrees_moved, expected in [(0, []), (0.001, [("offset", "latitude")] * len(logs))]:
        rows = "\n".join(row for path in logs for row in table(path, degrees_moved))
        assert faults(replay("--time-format", "unix", stdin=rows)) == expected


def test_jamming_is_one_alert_on_any_number_of_workers(jammed):
    records = replay("--scores", "--workers", 3, stdin=jammed)
    assert records == replay("--scores", "--workers", 1, stdin=jammed)
    firing, resolved = (record for record in records if record.get("kind") == "fleet")
    assert (firing["state"], resolved["state"], firing["id"]) == ("firing", "resolved", resolved["id"])
    assert abs(resolved["latitude"] - 47) < 0.5 and abs(resolved["longitude"] - 3) < 0.7
    assert firing["stream"] in firing["streams"]
    assert set(resolved["streams"]) <= {record["stream"] for record in records if record.get("fault")}


def test_a_landing_frees_the_stream_and_the_next_flight_owes_it_nothing(tmp_path):
    def run(table):
        records = replay("--scores", "--save-state", "state", stdin=table, cwd=tmp_path)
        return [record for record in records if record["time"] > "2020-01-02"], (tmp_path / "state").stat().st_size

    first, second = simulate("--craft", "hold"), simulate("--craft", "drone", "--start", "2020-01-02T00:00:00Z")
    in_the_air, landed = run("".join(first.splitlines(keepends=True)[:-200]))[1], run(first)[1]
    assert landed < in_the_air / 3
    assert run(first + second)[0] == run(second)[0] != []


def test_corridors_have_their_busy_hours():
    done = driftline("corridors", "-", stdin=simulate("--streams", 90, "--timetable", 3, "--seconds", 10))
    long = [corridor for corridor in map(parse, done.stdout.splitlines()) if corridor["length_km"] > 300]
    assert [corridor["type"] for corridor in long] == ["corridor"] * 6
    assert sum(corridor["peak"] is not None for corridor in long) == 4


def test_options_that_do_not_fit_are_refused():
    assert "drag" in driftline("simulate", "--pipeline", "flight", "--event", "surge@1", code=2).stderr
    assert "--days" in driftline("simulate", "--pipeline", "flight", "--craft", "drone", "--days", 2, code=2).stderr


def test_the_engine_gives_what_replay_gives_through_kills_and_retires_quietly(broker, tmp_path, jammed):
    with Deployment(broker, tmp_path, "flight") as site:
        # Notices from different partitions may reach an epoch in any order.
        site.configure("kafka", partitions=1)
        registry = driftline("keygen", "--actor", "tower", "--pipeline", "flight", cwd=tmp_path).stdout
        (tmp_path / "keys.toml").write_text(registry)
        options = ["--pipeline", "flight", "--actor", "tower", "--batch", 1, "--print", "-"]
        lines = driftline("publish", *options, stdin=jammed, cwd=tmp_path).stdout
        messages = [(parse(line)["stream"], line.encode()) for line in lines.splitlines()]
        share = len(messages) // 2 + 1
        for part, workers in enumerate([2, 3]):
            site.send(messages[part * share : (part + 1) * share])
            site.start("--workers", workers)
            site.settle()
            assert site.engine.metric("divergent_epochs_total") == 0
            site.engine.kill()
        records = replay("--keys", "keys.toml", "--scores", stdin=lines, cwd=tmp_path)
        expected = feeds.bag(record for record in records if record["type"] != "trust")
        assert feeds.bag(site.records(*feeds.RESULTS)) == expected

        site.configure("pipelines.flight", retire_after_days=0.00002)
        site.start().ready()
        inspect = ["inspect", "--pipeline", "flight", "--stream", "flight-0"]
        wait_for("retirement", lambda: site.command(*inspect)["status"] == "retired")
        assert feeds.bag(site.records(*feeds.RESULTS)) == expected


def test_headings_as_opensky_writes_them_give_the_same_records():
    table = simulate("--streams", 2, "--seconds", 5, "--event", "jump@10")
    header, _, rows = table.partition("\n")
    foreign = f"{header.replace('stream', 'icao24').replace('_', '')}\n{rows}"
    assert replay(stdin=foreign) == replay(stdin=table) != []
    assert "`altitude` is in m" in driftline("replay", "--pipeline", "flight", "-", stdin=foreign).stderr
