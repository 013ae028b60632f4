"""An outsider, who has the engine's public key and its topics."""

import hashlib
import json
import re
import shutil
from types import SimpleNamespace

import pytest
from nacl.signing import VerifyKey

from harness.deployment import Deployment
from harness.signing import Actor
from harness.tools import ROOT, driftline, parse


@pytest.fixture(scope="module")
def audited(broker, story, tmp_path_factory):
    """An engine that was killed in mid-storm, muted a stream, changed its setup and rejected a message."""
    with Deployment(broker, tmp_path_factory.mktemp("audit")) as site:
        site.send(story.first + story.first[-20:] + [("gauge-0", b"\xff")])
        site.start().ready()
        site.settle()
        site.send(story.second[:300])
        site.command("ctl", "mute", "--for", "1h", "--pipeline", "tide", "--stream", "gauge-5")
        site.engine.kill()
        (site.folder / "keys.toml").write_text(site.actor.grant() + Actor("inland").grant(streams="lake-*"))
        site.configure("pipelines.tide", novelty_alerts_per_year=25)
        site.send(story.second[300:])
        site.start("--workers", 3).ready()
        site.settle()
        key = re.search(r"records are signed by (\w+)", site.engine.log())[1]
        outside = tmp_path_factory.mktemp("outsider")
        (outside / "keys.toml").write_text(site.actor.grant())
        kafka = f'[kafka]\nbrokers = "{broker.address}"\ntopic_prefix = "{site.prefix}"'
        (outside / "config.toml").write_text(f"{kafka}\n[pipelines.tide]")
        done = driftline("audit", "--engine-key", key, "--export", "export", cwd=outside)
        assert 'speak for "inland"' in done.stderr
        yield SimpleNamespace(site=site, key=key, export=outside / "export", summary=parse(done.stdout))


@pytest.fixture
def copy(audited, tmp_path):
    return shutil.copytree(audited.export, tmp_path / "export")


def audit(audited, folder, *options, code=1):
    done = driftline("audit", "--engine-key", audited.key, "--from", folder, *options, code=code)
    *findings, summary = map(parse, done.stdout.splitlines())
    return {(finding["problem"], finding["type"], finding["id"]) for finding in findings}, summary


def edit(path, change):
    lines = path.read_text().splitlines()
    outcome = change(lines)
    path.write_text("\n".join(lines) + "\n")
    return outcome


def test_an_honest_engine_passes_with_every_record_confirmed(audited):
    from_readings = audited.site.records("alerts", "verdicts", "scores", "jobs")
    trust = [record for record in audited.site.records("audit") if record["type"] == "trust"]
    assert audited.summary["problems"] == 0
    assert audited.summary["confirmed"] == len(from_readings) + len(trust) > len(from_readings)
    assert audited.summary["records"] == len(from_readings) + len(audited.site.records("rejected", "audit"))


def test_an_alert_can_be_checked_alone(audited):
    value = audited.site.broker.read(audited.site.topic("alerts"))[0]
    content, _, signature = value.removesuffix(b'"}').rpartition(b',"signature":"')
    key = VerifyKey(bytes.fromhex(audited.key))
    assert key.verify(b"driftline/v1/record" + content + b"}", bytes.fromhex(signature.decode()))


@pytest.mark.parametrize("topic", ["alerts", "verdicts", "scores"])
@pytest.mark.parametrize("problem", ["dropped", "altered", "repeated", "reordered"])
def test_tampering_names_the_record(audited, copy, topic, problem):
    def tamper(lines):
        first, second = [at for at, line in enumerate(lines) if parse(line)["stream"] == "gauge-1"][:2]
        victim = lines[first]
        if problem == "dropped":
            del lines[first]
        elif problem == "altered":
            lines[first] = victim.replace('"attested":true', '"attested":false')
        elif problem == "repeated":
            lines.append(victim)
        else:
            lines[first], lines[second] = lines[second], victim
        return parse(victim)

    victim = edit(copy / f"{topic}.jsonl", tamper)
    assert audit(audited, copy)[0] == {(problem, victim["type"], victim["id"])}


def test_a_made_up_alert_and_a_stripped_signature(audited, copy):
    def tamper(lines):
        lines.append(lines[0].replace(parse(lines[0])["id"], "f" * 32))
        lines[1] = lines[1].rpartition(',"signature"')[0] + "}"
        return parse(lines[1])["id"]

    stripped = edit(copy / "alerts.jsonl", tamper)
    assert audit(audited, copy)[0] == {("inserted", "alert", "f" * 32), ("bad_signature", "alert", stripped)}


@pytest.mark.parametrize(
    ("kind", "change", "problem"),
    [
        ("epoch", lambda line: "", "broken_log"),
        ("epoch", lambda line: line.replace('"released":false', '"released":true'), "bad_signature"),
        ("published", lambda line: "", "broken_log"),
    ],
)
def test_the_log_cannot_be_changed_to_match(audited, copy, kind, change, problem):
    def tamper(lines):
        at = [at for at, line in enumerate(lines) if parse(line)["type"] == kind][2]
        lines[at] = change(lines[at])

    edit(copy / "progress.jsonl", tamper)
    assert (problem, "epoch", None) in audit(audited, copy)[0]


def test_a_checkpoint_shows_a_log_cut_short(audited, copy):
    checkpoint = ["--checkpoint", audited.summary["checkpoint"], "--no-rerun"]
    driftline("audit", "--engine-key", audited.key, *checkpoint, cwd=audited.site.folder)
    edit(copy / "progress.jsonl", list.pop)
    assert ("broken_log", "epoch", None) in audit(audited, copy, *checkpoint)[0]


def test_records_that_the_readings_do_not_lead_to(audited, copy):
    for path in (copy / "input").iterdir():
        edit(
            path, lambda lines: [lines.remove(line) for line in [line for line in lines if "gauge-2" in line][-100:-99]]
        )
    findings = audit(audited, copy)[0]
    assert {("unconfirmed", "score"), ("withheld", "gap")} <= {finding[:2] for finding in findings}


def test_another_key_or_expired_input_is_no_pass(audited, copy):
    stranger = re.search("[0-9a-f]{64}", Actor("stranger").grant())[0]
    assert "signed by that key" in driftline("audit", "--engine-key", stranger, "--from", copy, code=1).stderr
    for path in (copy / "input").iterdir():
        edit(path, lambda lines: lines.__setitem__(slice(0, 6), ["5"]))
    assert "no longer has" in driftline("audit", "--engine-key", audited.key, "--from", copy, code=1).stderr
    assert audit(audited, copy, "--no-rerun", code=0)[1]["confirmed"] == 0


def root(leaves):
    """RFC 9162, section 2.1.1."""
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return hashlib.sha256(b"\1" + root(leaves[:half]) + root(leaves[half:])).digest()


def path(index, leaves):
    """Section 2.1.3.1."""
    if len(leaves) == 1:
        return []
    half = 1 << (len(leaves) - 1).bit_length() - 1
    if index < half:
        return [*path(index, leaves[:half]), root(leaves[half:]).hex()]
    return [*path(index - half, leaves[half:]), root(leaves[:half]).hex()]


def test_a_verdict_is_tied_to_the_messages_behind_it(audited, story):
    verdict = [record for record in audited.site.records("verdicts") if record["stream"] == "gauge-0"][-1]
    messages = [json.loads(value) for key, value in story.messages if key == "gauge-0"]
    messages = [message for message in messages if message["readings"][0]["timestamp"] <= verdict["time"]]
    leaves = [bytes.fromhex(message["leaf_hash"]) for message in messages]
    assert verdict["input"] == {"size": len(leaves), "root": root(leaves).hex()}

    proof = audit(audited, audited.export, "--record", verdict["id"], "--message", leaves[7].hex(), code=0)[1]["proof"]
    assert (proof["input"], proof["inclusion"]["path"]) == (verdict["input"], path(7, leaves))
    earlier = proof["consistency"]["from"]
    assert earlier["root"] == root(leaves[: earlier["size"]]).hex() and proof["consistency"]["path"]


def test_a_file_that_only_the_engine_has_is_asked_for_and_accuses_nobody(audited, copy):
    encoder = (ROOT / "pipelines/src/tide/model/encoder.onnx").read_bytes()
    (copy / "files" / hashlib.sha256(encoder).hexdigest()).unlink()
    done = driftline("audit", "--engine-key", audited.key, "--from", copy, code=1)
    assert "is missing" in done.stderr
    assert [(summary["passed"], summary["problems"]) for summary in map(parse, done.stdout.splitlines())] == [
        (False, 0)
    ]
