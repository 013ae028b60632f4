"""The generic pipeline: from a table's header or a config, with a PyTorch encoder, and through Kafka."""

import gzip
import hashlib
import json
import random
import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from harness import feeds
from harness.deployment import Deployment
from harness.tools import ROOT, driftline, parse

START = datetime(2014, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)
PYTORCH_MODEL = ROOT / "tests/fixtures/pytorch/model"
PUMPS = '[pipelines.pumps]\nkind = "generic"\nattestation = "none"\n'


def readings(count=1500):
    """The flow falls at row 500, and the pressure sticks from row 900."""
    rng = random.Random(1)
    for row in range(count):
        flow, pressure = rng.gauss(32 if row < 500 else 26, 0.5), rng.gauss(3e-6, 1e-7)
        yield row, f"{flow:.3f}", "3e-06" if 900 <= row < 960 else f"{pressure:.4g}"


def table(cadence=SECOND, header="stream,timestamp,flow,pressure", line="p1,{time},{flow},{pressure}"):
    times = ((START + row * cadence).isoformat() for row in range(1500))
    rows = zip(times, readings(), strict=True)
    return "\n".join([header, *(line.format(time=t, row=n, flow=f, pressure=p) for t, (n, f, p) in rows)]) + "\n"


def run(*options, pipeline="generic", stdin="", cwd=None, code=0):
    return driftline("replay", "--pipeline", pipeline, *options, stdin=stdin, cwd=cwd, code=code)


def replay(*options, **how):
    return [parse(line) for line in run(*options, **how).stdout.splitlines()]


def story(records, cadence=SECOND):
    """Each alert's row, channel and last verdict."""
    verdicts = {record["alert_id"]: record for record in records if record["type"] == "verdict"}
    return [
        ((datetime.fromisoformat(alert["time"]) - START) / cadence, verdict["channel"], verdict["verdict"])
        for alert in records
        if alert.get("state") == "firing" and (verdict := verdicts[alert["id"]])
    ]


STORY = [(500, "flow", "inconclusive"), (920, "pressure", "sensor_fault")]


@pytest.mark.parametrize("cadence", [timedelta(milliseconds=1), SECOND, timedelta(days=1)])
def test_the_same_rows_give_the_same_alerts_at_any_cadence(cadence):
    records = replay("-", stdin=table(cadence))
    assert story(records, cadence) == STORY
    resolved = [datetime.fromisoformat(record["time"]) for record in records if record.get("state") == "resolved"]
    assert 505 < (resolved[0] - START) / cadence < 520


def test_alerts_speak_in_the_channels_own_names_units_and_scale():
    records = replay("-", stdin=table(header="stream,timestamp,Flow rate (l/min),pressure"))
    fall, stuck = (record for record in records if record.get("state") == "firing")
    assert re.match(r"The level of Flow rate is 2[4-7]\.\d+ l/min where 3[12]\.\d+ l/min was expected", fall["summary"])
    assert (stuck["observed"], stuck["suspect"], stuck["unit"]) == (3e-6, "flatline", "")
    assert "pressure is stuck at 3e-6, for far longer than it ever rests." in [record["summary"] for record in records]


@pytest.mark.parametrize(
    ("header", "line", "options"),
    [
        ("pressure;Date Time;flow;stream", "{pressure};{time};{flow};p1", []),
        ("Pump log\n\nstream,time,flow,note,pressure,spare", 'p1,{time},{flow},"ok, running",{pressure},', []),
        (",flow,pressure", "{time},{flow},{pressure}", ["--stream=p1"]),
        (",stream,time,flow,pressure", "{row},p1,{time},{flow},{pressure}", []),
        ("stream,time,flow,pressure,Row No", "p1,{time},{flow},{pressure},{row}", ["--ignore=row no"]),
        ("stream,time,Flow,n,pressure", "p1,{time},{flow},{row},{pressure}", ["--channel=flow", "--channel=pressure"]),
        (
            "pump,ts,Q,pressure",
            "p1,{time},{flow},{pressure}",
            ["--column=stream=pump", "--column=timestamp=ts", "--column=flow=Q"],
        ),
    ],
)
def test_tables_as_people_save_them_give_the_same_records(tmp_path, header, line, options):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(table(header=header, line=line).encode("utf-16")))
    assert replay("--scores", *options, tmp_path / "log.csv.gz") == replay("--scores", "-", stdin=table())


def test_channels_come_from_all_files_and_from_columns_that_start_late(tmp_path):
    rows = [f"a,{(START + row * SECOND).isoformat()},1,2,{row if row > 300 else ''},x" for row in range(400)]
    (tmp_path / "a.csv").write_text("\n".join(["stream,time,x[0],x[1],late,late", *rows]))
    (tmp_path / "b.csv").write_text(table())
    done = run("a.csv", "b.csv", cwd=tmp_path)
    assert "Channels: flow, late, pressure, x[0], x[1]; left out, for want of numbers: late.1" in done.stderr
    assert "Read 1900 readings of 2 streams" in done.stderr


def test_signed_messages_name_their_channels_too(tmp_path):
    registry = driftline("keygen", "--actor", "plant", "--pipeline", "generic", cwd=tmp_path).stdout
    (tmp_path / "keys.toml").write_text(registry)
    options = ["--pipeline", "generic", "--actor", "plant", "--batch", 3, "--print", "-"]
    lines = driftline("publish", *options, stdin=table(), cwd=tmp_path).stdout
    assert story(replay("--keys", "keys.toml", "-", stdin=lines, cwd=tmp_path)) == STORY


def test_declared_channels_take_only_their_own_columns_and_have_a_range(tmp_path):
    (tmp_path / "config.toml").write_text(PUMPS + 'channels = [{ name = "flow", min = 29 }, "speed"]')
    text = table(header="stream,timestamp,FLOW,air_speed")
    done = run("--config", "config.toml", "-", pipeline="pumps", stdin=text, cwd=tmp_path)
    records = [parse(line) for line in done.stdout.splitlines()]
    assert story(records) == [(500, "flow", "sensor_fault")]
    assert "`speed` is missing" in done.stderr


@pytest.mark.parametrize(
    ("text", "options", "advice"),
    [
        ("time,note\n2024-01-01,fine\n", [], "no column holds numbers"),
        ("flow,pressure\n1,2\n", [], "--column timestamp="),
        ("time,flow\n2024-01-01,1\n", ["--channel=flw"], '"flw"'),
        ("time," + ",".join(f"c{n}" for n in range(257)) + "\n2024-01-01" + ",1" * 257, [], "1 to 256"),
    ],
    ids=["no numbers", "no time", "no such column", "too wide"],
)
def test_an_unusable_table_is_refused_with_advice(text, options, advice):
    assert advice in run("--stream=a", *options, "-", stdin=text, code=2).stderr


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        (PUMPS, "pipelines.pumps.channels"),
        (PUMPS + 'channels = [{ name = "a", units = "m" }]', "unknown field `units`"),
        (PUMPS + 'channels = ["a"]\nnovelty_alerts_per_year = 3', "_per_10k"),
        ('[pipelines.tide]\nchannels = ["a"]', 'kind = "generic"'),
    ],
)
def test_check_refuses_a_bad_declaration(tmp_path, config, advice):
    (tmp_path / "config.toml").write_text(config)
    assert advice in driftline("check", "--offline", cwd=tmp_path, code=2).stderr


@pytest.fixture
def own_model(tmp_path):
    (tmp_path / "config.toml").write_text(PUMPS + 'channels = ["flow", "pressure"]\nmodel = "model"')
    return shutil.copytree(PYTORCH_MODEL, tmp_path / "model")


def test_a_pytorch_export_is_checked_and_scores_windows(own_model):
    assert b"pytorch" in (own_model / "encoder.onnx").read_bytes()[:40]
    assert "ok  pipeline pumps" in driftline("check", "--offline", cwd=own_model.parent).stdout
    records = replay("--config", "config.toml", "--scores", "-", pipeline="pumps", stdin=table(), cwd=own_model.parent)
    assert {record["model"] for record in records} == {
        hashlib.sha256((own_model / "manifest.json").read_bytes()).hexdigest()
    }
    novelty = [record["novelty"] for record in records if record["type"] == "score"]
    # The 21st window is the first that lies mostly after the fall.
    assert len(novelty) == 59 and novelty[20] > 2 * max(novelty[8:16])


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda manifest: manifest["inputs"].pop(), "the pipeline gives"),
        (lambda manifest: manifest["inputs"][0].update(name="speed"), "the pipeline gives"),
        (lambda manifest: manifest.update(stride=48), "encoder.onnx"),
        (lambda manifest: manifest.update(width=9), "width 9"),
        (lambda manifest: manifest["states"][0].update(rows=5), "encoder.onnx"),
        (lambda manifest: manifest["states"][0].update(output="next"), "no output `next`"),
        (lambda manifest: manifest.update(states=[]), "encoder.onnx"),
        (lambda manifest: manifest["sha256"].update(encoder="00"), "SHA-256"),
    ],
)
def test_a_model_that_does_not_fit_its_manifest_is_refused_at_check(own_model, edit, problem):
    manifest = json.loads((own_model / "manifest.json").read_text())
    edit(manifest)
    (own_model / "manifest.json").write_text(json.dumps(manifest))
    assert problem in driftline("check", "--offline", cwd=own_model.parent, code=2).stderr


def test_the_engine_gives_what_replay_gives_through_kills_and_passes_its_audit(broker, tmp_path):
    with Deployment(broker, tmp_path, "pumps") as site:
        site.configure("pipelines.pumps", kind="generic", channels=["pressure", "flow"])
        # When these two take effect depends on where epochs are cut.
        site.configure("pipelines.pumps", probation=0)
        site.configure("pipelines.pumps.mining", psi=0)
        registry = driftline("keygen", "--actor", "plant", "--pipeline", "pumps", cwd=tmp_path).stdout
        (tmp_path / "keys.toml").write_text(registry)
        options = ["--config", "config.toml", "--pipeline", "pumps", "--actor", "plant", "--batch", 10, "--print", "-"]
        lines = driftline("publish", *options, stdin=table(), cwd=tmp_path).stdout
        messages = [("p1", line.encode()) for line in lines.splitlines()]
        # The second part ends while the pressure is stuck.
        for part, workers in [(messages[:50], 2), (messages[50:93], 1), (messages[93:], 3)]:
            site.send(part)
            site.start("--workers", workers)
            site.settle()
            assert site.engine.metric("divergent_epochs_total") == 0
            site.engine.kill()
        options = ["--config", "config.toml", "--keys", "keys.toml", "--scores", "-"]
        expected = replay(*options, pipeline="pumps", stdin=lines, cwd=tmp_path)
        expected = [record for record in expected if record["type"] != "trust"]
        assert story(expected) == STORY
        assert feeds.bag(site.records(*feeds.RESULTS)) == feeds.bag(expected)

        key = re.search(r"records are signed by (\w+)", site.engine.log())[1]
        summary = parse(driftline("audit", "--engine-key", key, cwd=tmp_path).stdout)
        assert summary["problems"] == 0 and summary["confirmed"] > len(expected)

        # The same number of channels, so only their names can tell the state apart.
        site.start().ready()
        site.configure("pipelines.pumps", channels=["flow", "speed"])
        assert "forget_pipelines" in driftline("check", cwd=tmp_path, code=2).stderr
        assert "forget_pipelines" in site.command("ctl", "reload", code=1)["error"]
        site.configure("pipelines.pumps", channels=["flow", "pressure"])
        site.command("ctl", "reload")
        inspect = ["inspect", "--pipeline", "pumps", "--stream", "p1"]
        assert site.command(*inspect)["readings"] == 1500
        site.configure("pipelines.pumps", channels=["flow", "speed"])
        site.configure(forget_pipelines=["pumps"])
        site.command("ctl", "reload")
        assert "no message" in site.command(*inspect, code=1)["error"]


def test_the_bearing_is_flagged_days_before_it_fails_and_not_while_it_is_sound(shared):
    records = replay(shared / "data/generic/ims_bearing/test2_mean_abs.csv")
    first = next(record for record in records if record["type"] == "alert")
    assert first["channel"] == "0" and "2004-02-15T05:12" < first["time"] < "2004-02-17T14:22"


def test_a_point_for_thousands_among_decimal_commas_is_not_read_as_a_decimal():
    def rejected(*cells):
        rows = "".join(f"2024-01-01T00:0{minute}:00Z;{cell}\n" for minute, cell in enumerate(cells))
        done = driftline("replay", "--pipeline", "generic", "--stream", "pump", "-", stdin="time;flow\n" + rows)
        return [parse(line)["origin"]["line"] for line in done.stdout.splitlines()]

    assert rejected("990,5", "1.024", "1.030,5") == [3]
    assert rejected("0.99", "1.024", "1.03") == []
