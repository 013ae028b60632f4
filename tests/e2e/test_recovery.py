"""Whatever fails, a `read_committed` consumer sees what an undisturbed run gives, or the engine names what is lost."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from harness import feeds
from harness.broker import Broker
from harness.deployment import Deployment
from harness.tools import driftline, free_port, wait_for


def snapshots(site):
    return sorted(path.parent for path in site.folder.glob("state/snapshots/*/manifest"))


def run_first_half(site, story, *options):
    site.send(story.first)
    site.start(*options)
    site.settle()


def refusal(site, *options):
    """What an engine says as it gives up, never having been ready."""
    engine = site.start(*options)
    wait_for("a second try", lambda: engine.metric("recoveries_total") >= 2)
    assert engine.http("/readyz")[0] == 503
    assert engine.popen.wait(90) == 1 and "INFO ready" not in engine.log()
    return engine.log().rpartition("error: ")[2]


def losses(site):
    return [record["summary"] for record in site.records("audit") if record["type"] == "loss"]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restart_with_other_workers_in_mid_storm(site, story, ending):
    run_first_half(site, story, "--workers", 3)
    assert site.engine.metric("alerts_firing") > 0
    site.send(story.second[:500])
    getattr(site.engine, ending)()
    site.send(story.second[500:])
    site.start("--workers", 2)
    story.check(site)
    assert site.engine.metric("divergent_epochs_total") == 0


def test_with_every_snapshot_gone_all_epochs_run_again(site, story):
    run_first_half(site, story)
    site.engine.kill()
    shutil.rmtree(site.folder / "state/snapshots")
    site.send(story.second)
    site.start()
    story.check(site)
    assert "recovered from the start" in site.engine.log()


@pytest.mark.parametrize("file", ["manifest", "part-0"])
def test_a_damaged_snapshot_gives_way_to_the_one_before_and_is_pruned(site, story, file):
    run_first_half(site, story)
    site.engine.stop()
    damaged = snapshots(site)[-1] / file
    contents = bytearray(damaged.read_bytes())
    contents[len(contents) // 2] ^= 1
    damaged.write_bytes(contents)
    site.send(story.second)
    site.start()
    story.check(site)
    assert site.engine.metric("snapshots_total", outcome="damaged") == 1
    assert not damaged.parent.exists() and len(snapshots(site)) == 3


def test_input_that_ends_in_markers_and_aborted_messages(site, story):
    site.broker.create(site.input, 2)
    producer = site.broker.producer(transactional_id=site.prefix)
    producer.init_transactions(60)

    def transact(messages, end):
        producer.begin_transaction()
        for key, value in messages:
            producer.produce(site.input, value, key)
        producer.flush(60)
        end(60)

    site.start().ready()
    transact(story.first, producer.commit_transaction)
    transact([(stream, b"aborted") for stream in story.streams], producer.abort_transaction)
    wait_for("the markers", lambda: sum(site.broker.ends(site.input)) >= len(story.first) + 8)
    site.settle()
    site.engine.kill()
    shutil.rmtree(site.folder / "state/snapshots")
    transact(story.second, producer.commit_transaction)
    site.start().ready()
    story.check(site)
    assert site.records("rejected") == [] and losses(site) == []


def test_a_crashed_writer_s_open_transaction_counts_for_nothing(site, story):
    run_first_half(site, story)
    site.engine.kill()
    stale = site.last_epoch() | {"number": 10**6}
    crashed = site.broker.producer(transactional_id=site.topic("engine"))
    crashed.init_transactions(60)
    crashed.begin_transaction()
    crashed.produce(site.topic("progress"), json.dumps(stale))
    crashed.produce(site.topic("alerts"), b'{"type": "alert"}')
    crashed.flush(60)
    site.broker.send(site.topic("progress"), [("stranger", b"not an entry")])
    site.send(story.second)
    site.start().ready()
    story.check(site)


def test_a_refused_delivery_aborts_its_whole_epoch(site, story):
    site.broker.create(site.topic("alerts"), 1, {"max.message.bytes": "100"})
    site.send(story.messages)
    site.start()
    wait_for("two failures", lambda: site.engine.metric("recoveries_total") >= 2)
    assert f"{site.topic('alerts')} refused a message" in site.engine.log()
    site.engine.kill()
    assert site.broker.read(site.topic("scores"), "read_uncommitted")
    site.broker.delete(site.topic("alerts"))
    site.start()
    story.check(site)


@pytest.mark.parametrize("live", [True, False])
def test_partitions_grow_and_chains_move(site, story, live):
    site.start().ready()
    if not live:
        site.engine.stop()
    site.send(story.first)
    site.broker.grow(site.input, 4)
    site.send(story.second)
    assert sum(site.broker.ends(site.input)[2:]) > 0
    if not live:
        site.start()
    story.check(site)


def test_empty_partitions_and_one_far_ahead(site, story):
    site.broker.create(site.input, 5)
    site.start("--workers", 4).ready()
    site.send([message for message in story.messages if message[0] != "gauge-0"], partition=3)
    site.settle()
    site.send([message for message in story.messages if message[0] == "gauge-0"], partition=1)
    story.check(site)


def test_retention_past_the_snapshot_stops_the_engine_and_names_the_range(site, story):
    site.configure("kafka", partitions=1)
    run_first_half(site, story)
    site.engine.stop()
    site.send(story.second[:60])
    site.broker.expire(site.input)
    site.send(story.second[60:])
    lost = f"offsets {len(story.first)} to {len(story.first) + 59} of {site.input}, partition 0"
    assert lost in (said := refusal(site)) and "--accept-loss" in said

    site.start("--accept-loss")
    site.settle()
    assert len(losses(site)) == 1 and lost in losses(site)[0]
    assert site.engine.metric("accepted_losses_total") == 1
    assert sum(record["type"] == "gap" for record in site.records("audit")) == len(story.streams)
    assert site.records("rejected") == []
    site.engine.kill()
    site.start().ready()


def test_a_truncated_progress_log_is_a_named_error(site, story):
    run_first_half(site, story)
    site.engine.kill()
    shutil.rmtree(site.folder / "state/snapshots")
    site.broker.expire(site.topic("progress"))
    assert f"of {site.topic('progress')}, partition 0, are gone" in refusal(site)


def test_a_topic_made_again_is_noticed(site, story):
    run_first_half(site, story)
    site.broker.delete(site.input)
    wait_for("the engine to give up", lambda: site.engine.popen.poll() == 1)
    assert f"{site.input} was deleted and made again" in site.engine.log()
    site.send(story.second)
    site.start("--accept-loss")
    story.check(site)


def test_a_second_engine_stands_by_and_takes_over_from_a_frozen_one(site, story):
    run_first_half(site, story)
    first = site.engine
    twin = driftline("run", "--listen", f"127.0.0.1:{free_port()}", cwd=site.folder, code=2)
    assert "another engine is running" in twin.stderr

    site.configure(state_dir="other-state")
    second = site.start()
    wait_for("it to stand by", lambda: "standing by" in second.http("/readyz")[1])
    assert first.is_ready() and first.metric("recoveries_total") == 0
    site.send(story.second[:600])
    first.popen.send_signal(signal.SIGSTOP)
    second.ready()
    site.send(story.second[600:])
    first.popen.send_signal(signal.SIGCONT)
    wait_for("the first to stand by", lambda: "standing by" in first.http("/readyz")[1])
    assert (
        first.metric("phase") == first.metric("phase", phase="standing_by") == second.metric("phase", phase="live") == 1
    )
    assert [
        name for name in ("lag_offsets", "alerts_firing", "last_snapshot") if name in first.http("/metrics")[1]
    ] == []
    assert second.metric("last_snapshot_timestamp_seconds") > 0
    story.check(site)


def test_a_different_rerun_neither_repeats_an_alert_nor_leaves_one_firing(site, story):
    run_first_half(site, story)
    site.engine.kill()
    firing = {alert["id"] for alert in site.records("alerts")}
    # With its stored settings gone, the engine runs the past again under stricter ones.
    shutil.rmtree(site.folder / "state/snapshots")
    shutil.rmtree(site.folder / "state/files")
    site.configure("pipelines.tide", novelty_alerts_per_year=0.01)
    site.send(story.second)
    site.start()
    site.settle()
    assert site.engine.metric("divergent_epochs_total") > 0
    alerts = site.records("alerts")
    for alert_id in firing:
        assert [alert["state"] for alert in alerts if alert["id"] == alert_id] == ["firing", "resolved"]
    storms = [alert["stream"] for alert in alerts if alert["state"] == "firing" and "02-10" in alert["time"]]
    assert sorted(storms) == sorted(story.streams)


def test_a_broker_restart(story, tmp_path):
    with Broker(tmp_path / "kafka") as broker, Deployment(broker, tmp_path / "site") as site:
        site.start().ready()
        site.send(story.first)
        os.kill(broker.pid(), signal.SIGKILL)
        wait_for("/readyz to fail", lambda: site.engine.http("/readyz")[0] == 503)
        assert site.engine.http("/healthz")[0] == 200
        broker.start()
        site.engine.ready()
        site.send(story.second)
        story.check(site)


def test_a_full_disk_costs_only_snapshots(site, story):
    site.start().ready().stop()
    # The kernel refuses every write past 20 KB, which is less than a stream takes.
    full = ["bash", "-c", 'trap "" XFSZ; ulimit -S -f 20; exec "$@"', "-"]
    site.send(story.first)
    engine = site.start(under=full).ready()
    wait_for("the input", lambda: engine.metric("messages_total") == len(story.first))
    assert "cannot write" in site.command("ctl", "snapshot", code=1)["error"]
    assert engine.is_ready() and engine.metric("snapshots_total", outcome="failed") >= 1
    subprocess.run(["prlimit", "--pid", str(engine.popen.pid), "--fsize=unlimited"], check=True)
    site.command("ctl", "snapshot")
    engine.kill()
    site.send(story.second)
    site.start()
    story.check(site)


def test_snapshots_in_s3(site, story, s3):
    site.configure("snapshots", location="s3://bucket/some/prefix", keep=2)
    assert "ok  storage s3://bucket" in driftline("check", cwd=site.folder).stdout
    run_first_half(site, story)
    site.engine.stop()
    site.send(story.second)
    site.start()
    story.check(site)
    assert "recovered from snapshots/" in site.engine.log() and not snapshots(site)
    assert "snapshots: 2" in driftline("check", cwd=site.folder).stdout


def test_a_rerun_whose_partitions_are_fetched_far_apart(site):
    padding = b" " * 20_000
    messages = feeds.sign(site.actor, feeds.simulate("--streams", 8, "--days", 40), batch=20)
    site.start().ready()
    # Recovery then fetches one partition's later megabytes while it still reads the other's early epochs.
    early = [(key, value + padding) for key, value in messages if key > "gauge-3"]
    other = [(key, value + padding) for key, value in messages if key <= "gauge-3"]
    for part, partition in [(early[:10], 0), (other, 1), (early[10:], 0)]:
        site.send(part, partition)
    site.settle()
    site.engine.kill()
    shutil.rmtree(site.folder / "state/snapshots")
    assert site.start().ready().metric("divergent_epochs_total") == 0
    assert site.command("inspect", "--pipeline", "tide", "--stream", "gauge-7")["messages"] == len(messages) / 8
