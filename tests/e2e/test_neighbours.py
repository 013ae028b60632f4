"""Gauges on the same water: copies of one simulated gauge, of which the first goes its own way for a while."""

import csv
import io
import math

import pytest

from harness.tools import driftline, parse

DAYS, ONSET = 44, 40 * 24


def verdicts(folder, sinks, others, event=(), *options):
    """The first gauge's, in its last four days. It loses `sinks` metres over half a day, smoothly as in a gale."""
    table = driftline("simulate", "--streams", 1, "--days", DAYS, "--minutes", 60, *event).stdout
    rows, lines = list(csv.DictReader(io.StringIO(table))), ["stream,timestamp,level"]
    for hour, row in enumerate(rows):
        sunk = sinks * (1 - math.cos(math.pi * min(max(hour - ONSET, 0) / 12, 1))) / 2
        lines.append(f"own,{row['timestamp']},{float(row['level']) - sunk:.3f}")
        lines += [f"{name},{row['timestamp']},{0.9 * float(row['level']):.3f}" for name in others if name != "absent"]
    (folder / "coast.csv").write_text("\n".join(lines))
    groups = [["own", *others]] if others else []
    (folder / "config.toml").write_text(f"[pipelines.tide]\nneighbours = {groups}")
    done = driftline("replay", "--pipeline", "tide", "--config", "config.toml", *options, "coast.csv", cwd=folder)
    records = map(parse, done.stdout.splitlines())
    own = (record for record in records if record["type"] == "verdict" and record["stream"] == "own")
    return [record for record in own if record["time"] > rows[ONSET]["timestamp"]]


def stances(verdict):
    return {witness["stream"]: witness["stance"] for witness in verdict["evidence"].get("neighbours", [])}


@pytest.mark.parametrize(
    ("others", "expected"),
    [([], "physical"), (["absent"], "physical"), (["east"], "inconclusive"), (["east", "west"], "sensor_fault")],
)
def test_a_smooth_failure_passes_for_a_gale_until_neighbours_outvote_it(tmp_path, others, expected):
    worst = max(verdicts(tmp_path, 1.2, others), key=lambda verdict: -verdict["evidence"]["peak_residual_m"])
    assert worst["verdict"] == expected, worst["summary"]
    assert stances(worst) == {name: "no_data" if name == "absent" else "calm" for name in others}


def test_a_storm_that_neighbours_share_is_physical(tmp_path):
    found = verdicts(tmp_path, 0, ["east", "west"], ["--event", "surge@40+24"])
    worst = max(found, key=lambda verdict: verdict["evidence"]["peak_residual_m"])
    assert (worst["verdict"], stances(worst)) == ("physical", {"east": "shares", "west": "shares"})
    assert all(verdict["verdict"] != "sensor_fault" for verdict in found)


def test_workers_change_nothing(tmp_path):
    options = [["--workers", 1], ["--workers", 3, "--serialise-exchange"]]
    one, three = (verdicts(tmp_path, 1.2, ["east", "west"], (), *option) for option in options)
    assert one and one == three
