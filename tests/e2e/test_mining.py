"""Re-mining, proposals, promotion, and the way back."""

import json
import shutil
from types import SimpleNamespace

import pytest

from harness import feeds
from harness.signing import Actor
from harness.tools import ROOT, driftline, free_port, wait_for

STREAMS, DAYS, LATER_DAYS = 24, 70, 6


@pytest.fixture(scope="module")
def fleet():
    """Hourly gauges, a day to a message. Two have always been noisy, and a storm comes in the later days."""
    options = ["--streams", STREAMS, "--days", DAYS + LATER_DAYS, "--minutes", 60, "--event", f"surge@{DAYS + 3}"]
    noisy = feeds.simulate(*options, "--event", f"noise@0+{24 * (DAYS + LATER_DAYS)}")
    streams = feeds.simulate(*options) | {name: noisy[name] for name in ["gauge-1", "gauge-2"]}
    messages = feeds.sign(Actor("harbour"), streams, batch=24)
    return SimpleNamespace(messages=messages, past=messages[: STREAMS * DAYS], later=messages[STREAMS * DAYS :])


def ctl(site, action, *arguments, **options):
    return site.command("ctl", action, "--pipeline", "tide", *arguments, **options)


def refusal(site, action, *arguments):
    return ctl(site, action, *arguments, code=1)["error"]


def decisions(site):
    return [record for record in site.records("audit") if record["type"] != "trust"]


def audit(site):
    return [(record.get("command", record["type"]), record.get("model")) for record in decisions(site)]


def start_with(site, messages, *options):
    site.send(messages)
    site.start(*options)
    site.settle()


def test_a_promotion_reassigns_windows_and_changes_no_alert(site, fleet):
    start_with(site, fleet.past, "--workers", 2)
    models = ctl(site, "remine")
    proposal, configured = models["proposal"], models["configured"]
    assert models["in_force"] == proposal["replaces"] == configured
    [record] = [record for record in site.records("audit") if record["type"] == "proposal"]
    assert record | proposal == record and (record["cause"], record["streams"]) == ("operator", STREAMS)
    assert {entry["start"] for entry in proposal["sweep"]} == {"fresh", "online"}
    passed = [pattern for pattern in proposal["patterns"] if pattern["result"] == "passed"]
    assert passed and all(" m from the tide" in pattern["description"] for pattern in passed)
    pruned = [pattern for pattern in proposal["patterns"] if pattern["result"] == "pruned"]
    assert any("noise" in pattern["rounds"][-1]["failed"] for pattern in pruned)
    assert site.engine.metric("proposal_patterns", result="passed") == len(passed)
    assert ctl(site, "proposal", "--save", "proposed") == models

    def surprise_threshold():
        return site.command("inspect", "--pipeline", "tide", "--stream", "gauge-0")["monitor"]["thresholds"]["surprise"]

    threshold, scored = surprise_threshold(), len(site.records("scores"))
    assert ctl(site, "promote", proposal["model"])["in_force"] == proposal["model"]
    assert surprise_threshold() == threshold and site.engine.metric("model_promoted") == 1
    site.send(fleet.later)
    site.settle()

    def alerts(records):
        return sorted((it["id"], it["state"], it["time"]) for it in records if it["type"] == "alert")

    assert alerts(site.records("alerts")) == alerts(feeds.replayed(site.folder, fleet.messages))

    # Each window since is where it would be had the proposal always been in force.
    (site.folder / "proposed.toml").write_text('[pipelines.tide]\nmodel = "proposed"')
    always = {it["id"]: it for it in feeds.replayed(site.folder, fleet.messages, "--config", "proposed.toml")}
    since = [score for score in site.records("scores") if score["model"] == proposal["model"]]
    assert len(since) == len(site.records("scores")) - scored >= STREAMS * (LATER_DAYS - 1)
    assert all(score["cluster"] == always[score["id"]]["cluster"] for score in since)
    wait_for("the retained windows", lambda: site.engine.metric("fleet_windows") > 25 * STREAMS)

    site.engine.kill()
    shutil.rmtree(site.folder / "state/snapshots")
    assert site.start("--workers", 1).ready().metric("divergent_epochs_total") == 0
    assert ctl(site, "proposal")["in_force"] == proposal["model"]
    assert audit(site) == [("reload", None), ("proposal", proposal["model"]), ("promote", proposal["model"])]


def test_a_promotion_lasts_until_it_is_undone_or_the_config_names_another_model(site, fleet):
    site.share_key()
    site.configure("snapshots", location="storage")
    start_with(site, fleet.past)
    promoted = ctl(site, "remine")["proposal"]["model"]
    ctl(site, "promote", promoted)
    models = ctl(site, "remine")

    first = site.engine
    site.configure(state_dir="standby")
    site.start()
    wait_for("it to stand by", lambda: "standing by" in site.engine.http("/readyz")[1])
    first.kill()
    site.engine.ready()
    assert ctl(site, "proposal") == models

    site.configure("pipelines.tide", silence_minutes=90)
    site.command("ctl", "reload")
    assert ctl(site, "proposal") == models
    site.engine.stop()
    site.configure("pipelines.tide", silence_minutes=120)
    site.start().ready()
    assert ctl(site, "proposal") == models

    second = models["proposal"]["model"]
    assert ctl(site, "promote", second)["demotes_to"] == promoted
    assert ctl(site, "demote")["in_force"] == promoted and audit(site)[-1] == ("demote", promoted)
    assert "stale" in refusal(site, "promote", second)

    shutil.copytree(ROOT / "pipelines/src/tide/model", site.folder / "model")
    manifest = site.folder / "model/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"name": "mine"}))
    site.configure("pipelines.tide", model="model")
    site.command("ctl", "reload")
    after = ctl(site, "proposal")
    assert after["in_force"] == after["configured"] != models["configured"]
    assert "no promotion to undo" in refusal(site, "demote")
    assert [model for kind, model in audit(site) if kind == "proposal"] == [promoted, second]


def test_refusals_name_the_cause_and_the_remedy(site, fleet):
    start_with(site, fleet.past[: 5 * STREAMS])
    assert "more streams or history" in refusal(site, "remine")
    assert site.engine.metric("minings_total", outcome="failed") == 1
    assert "`ctl remine` makes one" in refusal(site, "promote", "ab" * 32)
    assert "no proposal has the hash" in refusal(site, "promote", "../lock")
    assert "no proposal stands" in refusal(site, "proposal", "--save", "folder")
    assert "one of: tide" in site.command("ctl", "remine", "--pipeline", "lakes", code=1)["error"]
    driftline("keygen", "--actor", "stranger", cwd=site.folder)
    assert "operator_keys" in refusal(site, "promote", "ab" * 32, "--key", "stranger.key")
    assert audit(site) == [("reload", None)]


def test_a_cluster_whose_fleet_has_moved_mines_and_promotes_by_itself(site):
    """The reference pipeline encodes raw levels, which look nothing like the residuals that its model knows."""
    address = f"127.0.0.1:{free_port()}"
    site.share_key()
    site.configure("cluster", peers=[address])
    site.configure("pipelines.tide", kind="reference")
    peer = site.peer(address)
    wait_for("the peer", lambda: "waiting for the engine" in peer.log())
    streams = feeds.simulate("--streams", STREAMS, "--days", 50, "--minutes", 60)
    start_with(site, feeds.sign(site.actor, streams, batch=120))
    assert site.engine.metric("peers", state="working") == 1
    wait_for("the stability index", lambda: site.engine.metric("fleet_psi") > 0.25)
    assert ctl(site, "proposal")["proposal"] is None

    site.configure("pipelines.tide.mining", every_days=0, rest_days=1 / 86_400, auto_promote=True)
    site.command("ctl", "reload")
    wait_for("the promotion", lambda: site.engine.metric("model_promoted") == 1 and len(audit(site)) == 4)
    proposal, promotion = decisions(site)[2:]
    assert (proposal["cause"], proposal["streams"], proposal["verified"]) == ("stability", STREAMS, False)
    assert proposal["fit"]["better"] and (promotion["by"], promotion["model"]) == ("miner", proposal["model"])
