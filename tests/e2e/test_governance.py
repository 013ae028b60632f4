"""Custody, cross-references, the gate and trust, on a live engine and through `replay`."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import feeds
from harness.deployment import Deployment
from harness.signing import Actor, Chain
from harness.supply_chain import ACTORS, FACTORY, PLANT, ROAD, WHEREABOUTS, Script, cells, event, position, registry
from harness.tools import driftline, parse, wait_for

VIEWS = ("occupancy", "online_shifts", "motifs", "rules")
SOLD = "cell-0"


@pytest.fixture(scope="module")
def lots():
    honest = cells("--streams", 3, "--cycles", 16)
    [made_up] = cells("--cycles", 36, "--life", 40, "--start", honest[SOLD][-1][-1]["timestamp"]).values()
    return SimpleNamespace(honest=honest, made_up=made_up)


def prepare(site, *pipelines):
    (site.folder / "keys.toml").write_text(registry(*pipelines))
    for pipeline in pipelines:
        site.configure(f"pipelines.{pipeline}", kind="battery")
        site.configure(f"pipelines.{pipeline}.mining", psi=0)
        site.configure(f"pipelines.{pipeline}.cross_references.whereabouts", **WHEREABOUTS)


@pytest.fixture
def yard(broker, tmp_path):
    with Deployment(broker, tmp_path, "battery") as site:
        prepare(site, "battery")
        yield site
        print(site.engine.log() if site.processes else "")


def ctl(site, action, *arguments, pipeline="battery", **options):
    return site.command("ctl", action, "--pipeline", pipeline, *arguments, **options)


def standings(site):
    return {name: (record["standing"], record["weight"]) for name, record in site.actors().items()}


def of_type(records, kind, **fields):
    return [record for record in records if record["type"] == kind and record | fields == record]


def passes_audit(site, *options):
    if site.engine.popen.poll() is None:
        site.engine.stop()
    key = parse((site.folder / "state/engine.key").read_text())["public_key"]
    return parse(driftline("audit", "--engine-key", key, *options, cwd=site.folder).stdout)["passed"]


def play(site, script):
    site.send(script.take())
    site.settle(verdicts=False)


def sell(script, lots):
    for cell, cycles in lots.honest.items():
        script.test("maker", cell, cycles, FACTORY, "carrier")
    script.say("maker", SOLD, event("custody", lots.honest[SOLD][-1], to="recycler"))


def lie(script, lots):
    """The first made-up cycles are believed, since the trace comes late."""
    script.test("recycler", SOLD, lots.made_up[:8], PLANT)
    yield
    script.trace("carrier", SOLD, lots.made_up[:10], ROAD)
    script.test("recycler", SOLD, lots.made_up[8:10], PLANT)
    yield
    script.trace("carrier", SOLD, lots.made_up[10:], ROAD)
    script.test("recycler", SOLD, lots.made_up[10:], PLANT)
    yield


def test_a_lying_recycler_is_quarantined_then_excluded_and_leaves_no_trace(yard, lots):
    prepare(yard, "battery", "control")
    without, script = Script("control", without="recycler"), Script()
    sell(without, lots)
    list(lie(without, lots))
    yard.broker.create(yard.topic("readings.control"), 2)
    yard.broker.send(yard.topic("readings.control"), without.take())

    def views(pipeline="battery"):
        fleet = ctl(yard, "fleet", pipeline=pipeline)
        return [fleet[view] for view in VIEWS]

    yard.start("--workers", 3)
    sell(script, lots)
    play(yard, script)
    lying = lie(script, lots)
    next(lying)
    play(yard, script)
    assert views()[0] != views("control")[0]
    believed = of_type(yard.records("assessments"), "assessment", actor_id="recycler")
    assert believed and all(record["disposition"] is None for record in believed)
    assert {record["withheld"]["because"] for record in believed} == {"probation"}

    next(lying)
    play(yard, script)
    assert len(of_type(yard.records("quarantine"), "quarantine", actor_id="recycler", state="held")) == 2
    assert standings(yard)["recycler"] == ("probation", 0)

    # What the gate holds and what trust knows must outlive the process, and a change in the number of workers.
    yard.engine.kill()
    yard.start("--workers", 2)
    next(lying)
    play(yard, script)
    expected = {"maker": ("trusted", 1), "carrier": ("trusted", 1), "recycler": ("excluded", 0)}
    assert standings(yard) == expected | {"insurer": ("probation", 1)}
    assert of_type(yard.records("assessments"), "assessment", actor_id="recycler") == believed

    # Any exclusion starts the online clusters over.
    ctl(yard, "exclude", "--actor", "recycler", pipeline="control")
    assert views() == views("control") and sum(views()[0]) == 90 and views()[2]
    wait_for("the gauges", lambda: yard.engine.metric("actors", pipeline="battery", standing="excluded") == 1)
    assert yard.engine.metric("quarantined_messages", pipeline="battery") == len(lots.made_up) - 8

    ctl(yard, "reinstate", "--actor", "recycler")
    assert standings(yard)["recycler"] == ("trusted", 1) and views()[0] != views("control")[0]
    yard.settle()
    assert yard.engine.metric("divergent_epochs_total") == 0
    assert passes_audit(yard) and passes_audit(yard, "--record", believed[-1]["id"])


def test_a_flood_in_an_honest_name_leaves_its_trust_alone_and_a_fork_counts_once(yard, lots):
    script = Script()
    sell(script, lots)
    yard.send(genuine := script.take())
    yard.start()
    yard.settle()
    before, cycle = yard.actors(), lots.honest[SOLD][0]
    impostors = [Chain(Actor(name, "stolen name"), SOLD, "default/battery") for name in ("maker", "carrier")]
    forged = [chain.sign([], [position(cycle, PLANT)]) for _ in range(500) for chain in impostors]
    altered = [(key, value.replace(b"51.44", b"53.55")) for key, value in genuine if b"51.44" in value]
    yard.send(forged + altered + genuine * 5)
    yard.settle()
    assert yard.engine.metric("repeats_total") == 5 * len(genuine)
    assert yard.engine.metric("rejections_total") == len(forged + altered)
    assert yard.actors() == before and yard.records("quarantine") == []

    clone = Chain(ACTORS["maker"], SOLD, "default/battery")
    yard.send([clone.sign(cycle[:1]) for _ in range(10)] * 2)
    yard.settle()
    assert yard.engine.metric("rejections_total", reason="fork") == 10
    assert yard.actors()["maker"]["conduct"] == {"results": 100, "failures": 1}


def test_two_who_disagree_are_both_spared_until_an_operator_rules(yard, lots):
    script, cycles = Script(), lots.made_up
    for cell in ["kept", "dropped"]:
        script.trace("carrier", cell, cycles[:25], ROAD)
        script.test("recycler", cell, cycles[:25], PLANT)
    yard.start()
    play(yard, script)
    assert set(standings(yard).values()) == {("probation", 1)} and yard.records("assessments") == []
    assert {record["ruling"] for record in of_type(yard.records("quarantine"), "dispute")} == {"disputed"}
    gate = yard.command("inspect", "--pipeline", "battery", "--stream", "kept")["gate"]
    assert gate["held_messages"] == {"recycler": 25}
    assert gate["contradicted"][0]["denied_by"][0]["against"] == {"latitude": PLANT[0], "longitude": PLANT[1]}

    assert "nothing of" in ctl(yard, "release", "--stream", "kept", "--actor", "maker", code=1)["error"]
    assert ctl(yard, "release", "--stream", "kept", "--actor", "recycler")["readings"] == 25 * len(cycles[0])
    assert standings(yard)["recycler"] == ("trusted", 1)
    given = wait_for("the disposition", lambda: [it for it in yard.records("assessments") if it["disposition"]])
    assert given[-1]["id"] == max(yard.records("assessments"), key=lambda record: record["time"])["id"]

    assert ctl(yard, "discard", "--stream", "dropped", "--actor", "recycler")["readings"] == 0
    states = Counter((it["stream"], it["state"]) for it in of_type(yard.records("quarantine"), "quarantine"))
    assert states == dict.fromkeys(
        [("kept", "held"), ("kept", "released"), ("dropped", "held"), ("dropped", "discarded")], 25
    )
    assert standings(yard)["recycler"] == ("excluded", 0)


def test_keys_rotate_and_a_revoked_one_is_named(site):
    old, new = site.actor, Actor("harbour", "second key")
    [readings] = feeds.simulate("--days", 1).values()
    chain = Chain(old, "gauge")
    site.start().ready()

    def send_with(actor, **keys):
        lists = "".join(f"{name} = {json.dumps([key.public_key for key in listed])}\n" for name, listed in keys.items())
        (site.folder / "keys.toml").write_text(f'[actors.harbour]\n{lists}pipelines = ["tide"]\nstreams = ["*"]\n')
        site.command("ctl", "reload")
        chain.actor = actor
        site.send([chain.sign([readings.pop(0)])])
        site.settle()

    send_with(old, public_keys=[old, new])
    send_with(new, public_keys=[old, new])
    send_with(old, public_keys=[old, new], revoked_keys=[old])
    send_with(new, public_keys=[new], revoked_keys=[old])
    send_with(new, public_keys=[], revoked_keys=[old, new])
    assert [record["reason"] for record in site.records("rejected")] == ["revoked_key"] * 2
    assert site.engine.metric("messages_total") == 3


def replayed(site, script, *options):
    lines = "".join(value.decode() + "\n" for _, value in script.messages)
    arguments = ["--pipeline", "battery", "--config", "config.toml", "--keys", "keys.toml", "--fleet", *options, "-"]
    return [parse(line) for line in driftline("replay", *arguments, stdin=lines, cwd=site.folder).stdout.splitlines()]


def test_readings_wait_for_their_handoff_and_a_bad_event_costs_no_reading(yard, lots):
    script, cycles = Script(), lots.honest[SOLD]
    script.say("maker", SOLD, event("custody", cycles[0], to="maker"), readings=cycles[0])
    script.say("recycler", SOLD, readings=cycles[2])
    script.say("carrier", SOLD, event("custody", cycles[0], to="recycler"), readings=cycles[5])
    script.say("maker", SOLD, event("custody", cycles[1], to="carrier"), "free text", {"type": 7}, readings=cycles[1])
    script.say("maker", SOLD, event("custody", cycles[1], to="recycler"))
    script.say("maker", SOLD, readings=cycles[3])
    records = replayed(yard, script)
    gated = sorted(of_type(records, "quarantine"), key=lambda record: record["revision"])
    assert [(it["actor_id"], it["state"]) for it in gated] == [
        ("recycler", "held"),
        ("recycler", "released"),
        ("maker", "held"),
    ]
    assert [(it["from"], it["to"]) for it in of_type(records, "custody")] == [("maker", "maker"), ("maker", "recycler")]
    assert [(it["reason"], it["origin"]["line"]) for it in of_type(records, "rejected")] == [
        ("bad_event", 3),
        ("bad_event", 4),
    ]
    assert [it["actor_id"] for it in of_type(records, "assessment")] == ["maker", "maker", "recycler"]

    yard.start()
    play(yard, script)
    options = ["--stream", SOLD, "--from", cycles[2][-1]["timestamp"], "--actor"]
    assert "witness" in ctl(yard, "assign", *options, "carrier", code=1)["error"]
    assert ctl(yard, "assign", *options, "maker")["readings"] == 4 * len(cycles[0])
    assert of_type(yard.records("audit"), "custody")[-1]["summary"] == "An operator hands the stream to maker."
    assert passes_audit(yard)


def test_a_disposition_is_taken_back_when_its_actor_is_contradicted_or_excluded(yard, lots):
    yard.configure("pipelines.battery", probation=0)
    yard.configure("pipelines.battery.mining", psi=0.001)
    script = Script()
    for cell, cycles in lots.honest.items():
        script.test("maker", cell, cycles, FACTORY)
    yard.start()
    play(yard, script)

    def last():
        return {record["stream"]: record for record in yard.records("assessments")}

    def reviews(because):
        return {record["assessment_id"] for record in of_type(yard.records("audit"), "review", because=because)}

    given = last()
    shouted = {key.upper(): value for key, value in position(lots.honest[SOLD][0], ROAD).items()}
    script.say("carrier", SOLD, shouted | {"TYPE": "Position"})
    play(yard, script)
    assert wait_for("the review", lambda: reviews("contradicted")) == {given[SOLD]["id"]}
    assert last()[SOLD]["withheld"] == {"because": "contradicted", "actor_id": "maker"}
    records = "".join(json.dumps(record) + "\n" for record in yard.records("assessments"))
    forecast = parse(driftline("plan", "supply", "--demand", 1, "--json", "-", stdin=records).stdout)
    assert sum(forecast["cells"].values()) == len(given) - 1

    ctl(yard, "exclude", "--actor", "maker")
    assert reviews("excluded") == {record["id"] for cell, record in given.items() if cell != SOLD}
    ctl(yard, "release", "--stream", SOLD, "--actor", "maker")
    ctl(yard, "reinstate", "--actor", "maker")
    for cell, record in last().items():
        assert [record[field] for field in ("id", "actor_id", "disposition")] == [given[cell]["id"], "maker", "reuse"]
    assert passes_audit(yard)


def test_workers_change_nothing(yard, lots):
    script = Script()
    sell(script, lots)
    list(lie(script, lots))
    records = replayed(yard, script, "--workers", 1)
    assert of_type(records, "trust", actor_id="recycler")[-1]["standing"] == "excluded"
    assert records == replayed(yard, script, "--workers", 3, "--serialise-exchange")


@pytest.mark.parametrize(
    ("setting", "named"),
    [({"events": []}, "events"), ({"tolerance": -1}, "tolerance"), ({"events": ["reading"]}, "voltage, current")],
)
def test_a_cross_reference_that_could_compare_nothing_is_refused(yard, setting, named):
    yard.configure("pipelines.battery.cross_references.whereabouts", **setting)
    assert named in driftline("check", cwd=yard.folder, code=2).stderr
