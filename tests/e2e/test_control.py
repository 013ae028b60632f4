"""Reloads, operators' commands, backfill, and what the wall clock causes."""

import hashlib
import json
import math
import shutil
import signal
from datetime import UTC, datetime, timedelta

import pytest

from harness import feeds
from harness.signing import Actor, Chain
from harness.tools import ROOT, replay, wait_for


def on(stream):
    return ["--pipeline", "tide", "--stream", stream]


def alerts_of(site, stream):
    return [alert for alert in site.records("alerts") if alert["stream"] == stream]


def commands(site):
    return [record["command"] for record in site.records("audit") if record["type"] == "command"]


def rerun_everything(site):
    """Commands are recorded inputs, so running all epochs again must give the same output."""
    site.engine.kill()
    shutil.rmtree(site.folder / "state/snapshots")
    assert site.start().ready().metric("divergent_epochs_total") == 0


def seconds_apart(chain, count, start):
    times = (start + timedelta(seconds=second) for second in range(count))
    return [chain.sign([{"timestamp": time.isoformat(), "level": math.sin(time.timestamp() / 7000)}]) for time in times]


def test_keys_rotate_without_a_restart(site, story):
    old, new, readings = site.actor, Actor("harbour", key_name="next"), story.streams["gauge-0"]
    chain = Chain(old, "gauge-0")

    def send(actor, number):
        chain.actor = actor
        site.send([chain.sign(readings[number : number + 1])])
        site.settle()

    site.start().ready()
    send(old, 0)
    (site.folder / "keys.toml").write_text(old.grant().replace('["', f'["{new.public_key}", "', 1))
    site.engine.popen.send_signal(signal.SIGHUP)
    wait_for("the reload", lambda: "reloaded" in site.engine.log())
    send(new, 1)
    send(old, 2)
    (site.folder / "keys.toml").write_text(new.grant())
    site.command("ctl", "reload")
    send(old, 3)
    assert [(record["reason"], record["origin"]["offset"]) for record in site.records("rejected")] == [
        ("bad_signature", 3)
    ]
    rerun_everything(site)
    assert site.command("inspect", *on("gauge-0"))["messages"] == 3
    assert commands(site) == ["reload"] * 3


def test_a_bad_reload_changes_nothing(site, story):
    site.send(story.first)
    site.start().ready()
    shutil.copytree(ROOT / "pipelines/src/tide/model", site.folder / "model")
    (site.folder / "model/encoder.onnx").write_bytes(b"not a model")
    config = (site.folder / "config.toml").read_text()
    spoilt = {
        "unknown field `sensitivity`": ("config.toml", config + "\nsensitivity = 3"),
        "encoder.onnx": ("config.toml", config + '\nmodel = "model"'),
        "takes a restart": ("config.toml", config.replace('"partitions" = 2', '"partitions" = 3')),
        "forget_pipelines": ("config.toml", config.replace("pipelines.tide", "pipelines.reference")),
        "a weak key": ("keys.toml", site.actor.grant().replace(site.actor.public_key, "01" + "00" * 31)),
    }
    for cause, (file, text) in spoilt.items():
        site.configure()
        (site.folder / file).write_text(text)
        assert cause in site.command("ctl", "reload", "--key", "state/engine.key", code=1)["error"]
    site.configure()
    site.send(story.second)
    story.check(site)
    assert site.engine.metric("refused_reloads_total") == len(spoilt)


def test_a_new_model_and_a_new_pipeline_come_in_by_reload(site, story):
    site.send(story.first)
    site.start()
    site.settle()
    shutil.copytree(ROOT / "pipelines/src/tide/model", site.folder / "model")
    manifest = json.dumps(json.loads((site.folder / "model/manifest.json").read_text()) | {"name": "mine"})
    (site.folder / "model/manifest.json").write_text(manifest)
    site.configure("pipelines.tide", model="model")
    site.configure("pipelines.lakes", kind="tide", attestation="none")
    site.command("ctl", "reload")
    site.broker.send(site.topic("readings.lakes"), story.first[:1])
    site.send(story.second)
    site.settle()
    assert site.engine.metric("messages_total", pipeline="lakes") == 1

    # Its weights are the same, so encoding the retained history again must lead to the same clusters.
    def clusters(records):
        return {record["id"]: record["cluster"] for record in records if record["type"] == "score"}

    scores = site.records("scores")
    assert clusters(scores) == clusters(story.records)
    assert hashlib.sha256(manifest.encode()).hexdigest() in {score["model"] for score in scores}
    rerun_everything(site)


@pytest.mark.parametrize(
    ("command", "status"), [("mute --for 2h", "muted"), ("rebaseline", "monitored"), ("retire", "retired")]
)
def test_commands_close_alerts_and_survive_a_crash(site, story, command, status):
    site.send(story.first)
    site.start()
    site.settle()
    [firing] = site.command("inspect", *on("gauge-0"))["monitor"]["firing"]
    assert site.command("ctl", *command.split(), *on("gauge-0"))["status"] == status
    closing = alerts_of(site, "gauge-0")[-1]
    assert (closing["id"], closing["state"], closing["statistic"]) == (firing["id"], "resolved", "closed")
    rerun_everything(site)
    assert site.command("inspect", *on("gauge-0"))["status"] == status
    assert commands(site) == ["reload", command.split()[0]]

    site.send(story.second)
    site.settle()
    assert (alerts_of(site, "gauge-0")[-1] == closing) == (status == "muted")
    expected = [record for record in story.records if record["type"] == "alert" and record["stream"] == "gauge-1"]
    assert feeds.bag(alerts_of(site, "gauge-1")) == feeds.bag(expected) and site.records("rejected") == []


def test_only_a_signed_and_fresh_command_is_obeyed(site):
    operator = Actor("operator")
    site.configure(operator_keys=[operator.public_key])
    engine, body = site.start().ready(), b'{"command": "snapshot"}'

    def warrant(signer):
        signed = engine.http("/control/challenge", b"")[1] + " " + hashlib.sha256(body).hexdigest()
        signature = signer.key.sign(b"driftline/v1/control" + signed.encode()).signature
        return f"{signer.public_key} {signed} {signature.hex()}"

    def status(warrant, body=body):
        return engine.http("/control", body, {"driftline-warrant": warrant})[0]

    stranger = Actor("stranger")
    assert engine.http("/control", body)[0] == 403
    assert status(warrant(stranger)) == 403
    assert status(warrant(stranger).replace(stranger.public_key, operator.public_key)) == 403
    assert status(warrant(operator), b'{"command": "reload"}') == 403
    once = warrant(operator)
    assert [status(once), status(once)] == [200, 403]


def test_a_backfill_gives_history_and_pages_nobody(site, story):
    past = {stream: readings[:12_000] for stream, readings in story.streams.items()}
    rows = [f"{stream},{row['timestamp']},{row['level']}" for stream in past for row in past[stream]]
    replay("--save-state", "past.state", "-", stdin="\n".join(["stream,timestamp,level", *rows]), cwd=site.folder)
    site.start().ready()
    state = (site.folder / "past.state").read_bytes()
    (site.folder / "cut.state").write_bytes(state[:-1])
    assert "checksum" in site.command("ctl", "import", "cut.state", code=1)["error"]
    assert site.command("ctl", "import", "past.state") == {"imported": 6}
    assert site.records("alerts") == []

    since = story.streams["gauge-0"][12_000]["timestamp"]
    site.send(feeds.sign(site.actor, {stream: rows[12_000:] for stream, rows in story.streams.items()}, batch=20))
    site.settle()
    expected = [record for record in story.records if record["type"] == "score" and record["time"] >= since]
    # Other messages lie behind them.
    found, expected = ([score | {"input": None} for score in scores] for scores in (site.records("scores"), expected))
    assert feeds.bag(found) == feeds.bag(expected)
    rerun_everything(site)


def test_a_stream_that_does_not_return_from_maintenance_is_silent_anew(site):
    site.configure("pipelines.tide", silence_minutes=0, reorder_minutes=0)
    site.send(seconds_apart(Chain(site.actor, "pier"), 5, datetime.now(UTC) - timedelta(hours=1)))
    site.start().ready()
    wait_for("a silence alert", lambda: site.records("alerts"))
    site.command("ctl", "mute", "--for", "1s", *on("pier"))
    first, closed, again = wait_for("another", lambda: len(alerts := site.records("alerts")) == 3 and alerts)
    assert (closed["because"], again["kind"], again["state"]) == ("muted", "silence", "firing")
    assert first["id"] == closed["id"] != again["id"]


def test_silence_fires_once_resolves_and_ends_in_retirement(site):
    # Its readings all come within the allowance, so they are still waiting when it falls silent.
    site.configure("pipelines.tide", silence_minutes=0, reorder_minutes=0.1)
    chain, start = Chain(site.actor, "pier"), datetime.now(UTC) - timedelta(hours=1)
    site.send(seconds_apart(chain, 5, start))
    site.start().ready()
    [silence] = wait_for("a silence alert", lambda: site.records("alerts"))
    assert (silence["kind"], silence["state"]) == ("silence", "firing")
    rerun_everything(site)

    site.configure("pipelines.tide", silence_minutes=1, retire_after_days=3 / 86_400)
    site.command("ctl", "reload")
    site.send(seconds_apart(chain, 20, start + timedelta(minutes=2)))
    wait_for("retirement", lambda: site.command("inspect", *on("pier"))["status"] == "retired")
    assert [(alert["id"], alert["state"]) for alert in site.records("alerts")] == [
        (silence["id"], "firing"),
        (silence["id"], "resolved"),
    ]


def test_inspect_explains_a_sparse_stream_and_a_rejected_one(site):
    site.send(feeds.sign(site.actor, feeds.simulate("--minutes", 720, "--days", 200), batch=10))
    site.send([Chain(Actor("nobody"), "new").sign([{"timestamp": "2020-01-01T00:00:00Z", "level": 1}])])
    site.start()
    site.settle()
    assert "too sparse" in site.command("inspect", *on("gauge-0"))["monitor"]["warming_up_because"]
    assert [record["reason"] for record in site.command("inspect", *on("new"))["recent_rejections"]] == [
        "unknown_actor"
    ]
    assert "no message" in site.command("ctl", "retire", *on("absent"), code=1)["error"]
    assert site.command("ctl", "unmute", *on("gauge-0"))["status"] == "monitored"
    assert commands(site) == ["reload", "unmute"]
