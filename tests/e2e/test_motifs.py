"""Motifs, their rules, and what a new chemistry does to a fleet."""

from collections import Counter, defaultdict

import orjson
import pytest

from harness.deployment import Deployment
from harness.supply_chain import Script, cells, event, registry
from harness.tools import driftline, parse, wait_for


def lot(name, count, cycles, *options):
    made = cells("--streams", count, "--cycles", cycles, *options)
    return {f"{name}-{number}": stretches for number, stretches in enumerate(made.values())}


def motifs_of(symbols):
    return {tuple(symbols[-30:][at : at + 5]) for at in range(len(symbols[-30:]) - 4)}


def test_supports_and_rules_equal_a_count_from_the_assessments():
    fleet = lot("sound", 16, 12, "--life", 1000) | lot("weak", 8, 34, "--seed", 1, "--life", 40)
    ungraded = lot("weak-ungraded", 2, 34, "--seed", 2, "--life", 40) | lot("ungraded", 2, 12, "--seed", 3)
    outcomes = {cell: "failed early" if "weak" in cell else "sound" for cell in fleet}
    messages = []
    for cell, stretches in (fleet | ungraded).items():
        messages += [{"stream": cell, "readings": stretch} for stretch in stretches]
        if cell in outcomes:
            # The second corrects the first.
            reports = [event("outcome", stretches[-1], outcome=name) for name in ["unknown", outcomes[cell].upper()]]
            messages += [{"stream": cell, "events": [report]} for report in reports]
    lines = b"\n".join(map(orjson.dumps, messages)).decode()
    printed = driftline("replay", "--pipeline", "battery", "--fleet", "--workers", 2, "-", stdin=lines).stdout
    *records, views = map(parse, printed.splitlines())

    symbols, last = defaultdict(list), {}
    for assessment in (record for record in records if record["type"] == "assessment"):
        symbols[assessment["stream"]] += [assessment["symbol"]] if assessment["symbol"] else []
        last[assessment["stream"]] = assessment
    shown = Counter(motif for own in symbols.values() for motif in motifs_of(own))
    supports = {motif: pytest.approx(count / len(symbols), abs=1e-4) for motif, count in shown.items() if count >= 2}
    assert {tuple(motif["symbols"]): motif["support"] for motif in views["motifs"]} == supports

    assert "failed early" in {rule["outcome"] for rule in views["rules"]}
    for rule in views["rules"]:
        followed = [outcomes[cell] for cell in outcomes if tuple(rule["symbols"]) in motifs_of(symbols[cell])]
        usual = Counter(outcomes.values())[rule["outcome"]] / len(outcomes)
        assert rule["cases"] == followed.count(rule["outcome"])
        assert rule["lift"] == pytest.approx(rule["cases"] / len(followed) / usual, abs=1e-3)
    for cell in ungraded:
        assert (last[cell]["motifs"][0].get("outcome") == "failed early") == ("weak" in cell)


def test_a_new_chemistry_trips_the_index_is_mined_and_has_its_recommendations_flagged(broker, tmp_path):
    fleet = lot("cell", 32, 14)
    # Iron phosphate is never charged above 3.6 V.
    new = {cell for cell, stretches in fleet.items() if max(row["voltage"] for row in stretches[1]) < 3.7}
    fleet |= {f"other-{cell}": fleet[cell] for cell in new}
    new, script = new | {f"other-{cell}" for cell in new}, Script()

    def send(names):
        for cell in names:
            for stretch in fleet[cell]:
                script.say("maker", cell, readings=stretch)
        site.send(script.take())
        site.settle()

    def audit(kind):
        return [record for record in site.records("audit") if record["type"] == kind]

    with Deployment(broker, tmp_path, "battery") as site:
        (tmp_path / "keys.toml").write_text(registry("battery"))
        site.configure("pipelines.battery", probation=0)
        site.configure("pipelines.battery.mining", psi=0, every_days=0, rest_days=0.00002)
        rest = {cell: stretches[-2:] for cell, stretches in fleet.items()}
        fleet = {cell: stretches if cell in new else stretches[:-2] for cell, stretches in fleet.items()}
        site.start()
        send(sorted(set(fleet) - new))
        proposal = site.command("ctl", "remine", "--pipeline", "battery")["proposal"]
        site.command("ctl", "promote", "--pipeline", "battery", proposal["model"])
        fleet |= {cell: rest[cell] for cell in set(fleet) - new}
        send(sorted(set(fleet) - new))
        site.configure("pipelines.battery.mining", psi=0.25)
        site.command("ctl", "reload")
        before = site.command("ctl", "fleet", "--pipeline", "battery")
        assert before["psi"] < 0.25

        send(sorted(new))
        after = site.command("ctl", "fleet", "--pipeline", "battery")
        assert after["psi"] > 0.25
        wait_for("a proposal", lambda: [record for record in audit("proposal") if record["cause"] == "stability"])
        # Reviews come with the next sweep, which may be after the proposal.
        wait_for("the reviews", lambda: len(audit("review")) >= len(new))
        assert {(review["stream"], review["because"]) for review in audit("review")} == {
            (cell, "unfamiliar") for cell in new
        }
        assert {review["assessment_id"] for review in audit("review")} <= {
            it["id"] for it in site.records("assessments")
        }
