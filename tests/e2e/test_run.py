"""The engine, undisturbed."""

import json
import shutil
import subprocess
import time

import pytest
from confluent_kafka import TopicPartition

from harness import feeds
from harness.signing import Actor, Chain
from harness.tools import BINARY, ROOT, driftline, free_port, wait_for


def reading(minute, level=1.0):
    return [{"timestamp": f"2020-01-01T00:{minute:02}:00Z", "level": level}]


@pytest.mark.parametrize("options", ["--workers 1", "--workers 2", "--workers 4 --serialise-exchange"])
def test_run_gives_what_replay_gives(site, story, options):
    site.send(story.messages)
    site.start(*options.split())
    story.check(site)
    assert site.records("rejected", "quarantine") == []
    assert site.engine.metric("readings_total") == sum(map(len, story.streams.values()))


def test_each_bad_message_is_rejected_with_its_cause_and_harms_nothing(site, story):
    (site.folder / "keys.toml").write_text(site.actor.grant() + Actor("inland").grant(streams="lake-*"))
    fork, link, late = (Chain(site.actor, stream) for stream in ["fork", "link", "late"])
    good = [fork.sign(reading(0)), link.sign(reading(0)), late.sign(reading(30))]
    link.head = bytes(range(32))
    bad = {
        "malformed": ("x", b'{"stream": "x", "stream": "y"}'),
        "too_large": ("x", b'{"a":' + b"[" * 100_000),
        "wrong_audience": Chain(site.actor, "gauge-0", audience="test/tide").sign(reading(0)),
        "unknown_actor": Chain(Actor("nobody"), "gauge-0").sign(reading(0)),
        "unauthorised": Chain(Actor("inland"), "gauge-0").sign(reading(0)),
        "bad_hash": ("gauge-0", story.messages[0][1].replace(b'"level":', b'"level":1', 1)),
        "bad_signature": Chain(Actor("harbour", key_name="forger"), "gauge-0").sign(reading(0)),
        "fork": Chain(site.actor, "fork").sign(reading(0, level=2)),
        "broken_link": link.sign(reading(6)),
        "stale": story.first[0],
        "late": late.sign(reading(30, level=2)),
    }
    site.send(story.first + good + list(bad.values()) + story.first[-50:] + story.second)
    site.start()
    story.check(site)
    rejected = site.records("rejected")
    assert sorted(record["reason"] for record in rejected) == sorted(bad)
    for record in rejected:
        assert bad[record["reason"]][1].startswith(record["first_bytes"].encode())
        assert record["origin"]["topic"] == site.input and record["detail"]
        assert site.engine.metric("rejections_total", reason=record["reason"]) == 1
    assert site.engine.metric("repeats_total") == 50


def test_a_flood_is_counted_whole_and_published_in_part(site):
    site.send([("x", b"junk")] * 40_000)
    site.start()
    site.settle()
    assert site.engine.metric("rejections_total", reason="malformed") == 40_000
    assert 1000 <= len(site.records("rejected")) < 20_000


def test_a_missing_message_is_a_gap_and_not_tampering(site):
    chain = Chain(site.actor, "pier")
    messages = [chain.sign(reading(minute)) for minute in range(0, 30, 6)]
    site.send(messages[:1] + messages[3:])
    site.start()
    site.settle()
    gaps = [record for record in site.records("audit") if record["type"] == "gap"]
    assert [(gap["first_missing"], gap["last_missing"]) for gap in gaps] == [(1, 2)]
    assert site.records("rejected") == []


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_input_is_read(site, story, codec):
    site.broker.create(site.input, 2)
    site.broker.send(site.input, story.messages[:100], compression_type=codec)
    site.start()
    site.settle()
    assert site.engine.metric("messages_total") == 100


def test_the_readme_s_way_from_keygen_to_verdicts(site):
    shutil.copy(ROOT / "config.toml", site.folder)
    text = (site.folder / "config.toml").read_text().replace("127.0.0.1:9092", site.broker.address)
    (site.folder / "config.toml").write_text(text.replace('"driftline"', json.dumps(site.prefix)))
    (site.folder / "keys.toml").write_text(driftline("keygen", "--actor", "h7", cwd=site.folder).stdout)
    assert (site.folder / "h7.key").stat().st_mode & 0o077 == 0
    assert "0 of the 11 topics" in driftline("check", cwd=site.folder).stdout
    (site.folder / "in.csv").write_text(driftline("simulate", "--event", "stuck@40").stdout)
    driftline("publish", "--pipeline", "tide", "--actor", "h7", "--config", "config.toml", "in.csv", cwd=site.folder)
    site.start()
    site.settle()
    assert "flatline" in {verdict["fault"] for verdict in site.records("verdicts")}
    assert all(record["attested"] for record in site.records(*feeds.RESULTS))


def test_an_unsigned_pipeline_says_so(site):
    site.configure("pipelines.tide", attestation="none")
    table = driftline("simulate", "--days", 10).stdout
    driftline("publish", "--pipeline", "tide", "--config", "config.toml", "-", stdin=table, cwd=site.folder)
    site.start()
    site.settle()
    assert {score["attested"] for score in site.records("scores")} == {False}


def test_metrics_and_group_offsets(site, story):
    site.send(story.messages)
    engine = site.start()
    site.settle()
    firing = [alert for alert in site.records("alerts") if alert["state"] == "firing"]
    assert engine.metric("alerts_total") == len(firing)
    assert engine.metric("verdicts_total") == len(site.records("verdicts"))
    assert engine.metric("latency_seconds", stage="end_to_end", quantile="0.99") > 0
    wait_for("a sweep", lambda: engine.metric("streams") == 6)
    assert engine.metric("lag_offsets", topic=site.input) == 0 and engine.http("/healthz")[0] == 200
    text = engine.http("/metrics")[1]
    assert "NaN" not in text and "gauge-" not in text
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)

    engine.stop()
    group = site.broker.consumer(group=site.topic("engine"))
    committed = group.committed([TopicPartition(site.input, partition) for partition in range(2)], timeout=30)
    assert [partition.offset for partition in committed] == site.broker.ends(site.input)


def test_verifiers_share_the_jobs_and_a_stranger_s_key_is_refused(site, story):
    site.share_key()
    site.send(story.messages)
    site.start("--verifiers", 0)
    site.settle(verdicts=False)
    assert site.engine.metric("job_backlog") > 0 and site.records("alerts") and not site.records("verdicts")

    driftline("keygen", "--actor", "stranger", cwd=site.folder)
    wrong = (site.folder / "config.toml").read_text().replace("engine.key", "stranger.key")
    (site.folder / "wrong.toml").write_text(wrong)
    refused = driftline("verifier", "--config", "wrong.toml", cwd=site.folder, code=2)
    assert "not the running engine's key" in refused.stderr

    doomed, _ = site.spawn(BINARY, "verifier"), site.spawn(BINARY, "verifier")
    wait_for("a first verdict", lambda: site.engine.metric("verdicts_total"))
    doomed.kill()
    story.check(site)


def test_the_demo_tells_its_stories():
    began = time.monotonic()
    told = driftline("demo", "--seconds", 32, "--listen", f"127.0.0.1:{free_port()}").stdout
    assert time.monotonic() - began >= 32
    for line in ["harbour  VERDICT: physical", "pier     VERDICT: sensor_fault flatline", "estuary  REJECTED: bad_sig"]:
        assert line in told
    assert "harbour  VERDICT: sensor_fault" not in told and "estuary  VERDICT: sensor_fault" not in told
    for line in ["arrival  VERDICT: physical", "cruiser  VERDICT: sensor_fault drift", "fleet alert firing"]:
        assert line in told
    recycler = [
        "QUARANTINE: held",
        "recycler is excluded",
        "views equal those",
        "flood: carrier is trusted, with weight 1.00",
    ]
    assert [told.index(line) for line in recycler] == sorted(map(told.index, recycler))


def test_hurricanes_at_galveston_are_physical(site, shared):
    files = [shared / f"data/tide/galveston/pier21_{year}_water_level.csv.gz" for year in range(2015, 2021)]
    (site.folder / "keys.toml").write_text(driftline("keygen", "--actor", "noaa", cwd=site.folder).stdout)
    site.start().ready()
    options = ["--pipeline", "tide", "--actor", "noaa", "--stream", "8771450", "--config", "config.toml"]
    driftline("publish", *options, *files, cwd=site.folder)
    site.settle()
    assert site.records("rejected") == []
    alerts = {alert["id"] for alert in site.records("alerts")}
    for first, last in [("2017-08-25", "2017-08-31"), ("2020-08-26", "2020-08-29")]:
        during = [verdict for verdict in site.records("verdicts") if first <= verdict["time"] < last]
        assert {verdict["alert_id"] for verdict in during} <= alerts
        assert "physical" in (verdicts := {verdict["verdict"] for verdict in during}) and "sensor_fault" not in verdicts


def test_a_full_pipeline_refuses_only_new_streams_and_recovers_alike(site):
    site.configure("pipelines.tide", max_streams=2)
    a, b, c = (Chain(site.actor, stream) for stream in "abc")
    site.send([a.sign(reading(0)), b.sign(reading(0))])
    site.start().ready()
    site.settle()
    site.send([c.sign(reading(0)), a.sign(reading(6))])
    wait_for("the rejection", lambda: site.engine.metric("rejections_total", reason="too_many_streams") == 1)
    site.engine.kill()
    site.configure("pipelines.tide", max_streams=3)
    assert site.start().ready().metric("divergent_epochs_total") == 0
    site.send([c.sign(reading(6))])
    site.settle()
    assert [record["stream"] for record in site.records("rejected")] == ["c"]
    counts = [site.command("inspect", "--pipeline", "tide", "--stream", name)["messages"] for name in "abc"]
    assert counts == [2, 1, 1]
