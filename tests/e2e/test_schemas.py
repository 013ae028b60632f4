"""The files in schemas/. The harness also checks records against them wherever any test reads some."""

import json
import re

import pytest
from jsonschema import Draft202012Validator, ValidationError

from harness import schemas
from harness.supply_chain import FACTORY, ROAD, WHEREABOUTS, Script, cells, event, registry
from harness.tools import ROOT, driftline, parse

# These take a live engine. The tests of commands, mining, recovery and governance read them.
READ_ELSEWHERE = {"command", "proposal", "loss", "review"}


def printed(*arguments, **how):
    return [json.loads(line) for line in driftline(*arguments, "-", **how).stdout.splitlines()]


def replayed(pipeline, *options, like=None):
    table = driftline("simulate", "--pipeline", like or pipeline, *options).stdout
    return printed("replay", "--pipeline", pipeline, "--scores", "--fleet", stdin=table + "a,b\n")


def governed(folder):
    script, [cycles] = Script(), cells("--cycles", 26).values()
    script.test("maker", "cell", cycles[:-2], FACTORY, "carrier")
    script.trace("insurer", "cell", cycles[-2:-1], ROAD)
    script.test("maker", "cell", cycles[-2:-1], FACTORY)
    script.say("maker", "cell", event("custody", cycles[-2], to="recycler"))
    script.chains["maker", "cell"].seq += 1
    script.say("maker", "cell", readings=cycles[-1])
    rules = "\n".join(f"{key} = {json.dumps(value)}" for key, value in WHEREABOUTS.items())
    (folder / "config.toml").write_text(f"[pipelines.battery.cross_references.whereabouts]\n{rules}")
    (folder / "keys.toml").write_text(registry("battery"))
    options = ["--pipeline", "battery", "--config", "config.toml", "--keys", "keys.toml"]
    return printed("replay", *options, stdin="".join(f"{value.decode()}\n" for _, value in script.messages), cwd=folder)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """One of each shape."""
    flights = driftline("simulate", "--pipeline", "flight", "--streams", 20, "--timetable", 1, "--seconds", 10).stdout
    records = [
        *replayed("tide", "--days", 45, "--event", "stuck@40"),
        *replayed("generic", "--days", 45, "--event", "stuck@40", like="tide"),
        *replayed("battery", "--cycles", 12),
        *replayed("flight", "--streams", 18, "--seconds", 5, "--event", "jam@22+6"),
        *printed("corridors", stdin=flights),
        *governed(tmp_path_factory.mktemp("governed")),
    ]
    return [*{(it["type"], it.get("pipeline"), *it, *map(type, it.values())): it for it in records}.values()]


def test_the_files_are_current_and_every_type_has_one(tmp_path):
    driftline("schema", "--out", tmp_path)
    fresh = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert fresh == {path.name: path.read_text() for path in schemas.FOLDER.iterdir()}, "run: schema --out schemas"
    assert driftline("schema", "alert").stdout == fresh["alert.json"]
    assert "verdict" in driftline("schema", "alerts", code=2).stderr
    for text in fresh.values():
        Draft202012Validator.check_schema(json.loads(text))
    kinds = re.findall(r'Self::.* => "(\w+)",', (ROOT / "operators/src/record.rs").read_text().partition("struct")[0])
    assert {*kinds, "fleet", "corridor"} - {"job"} == schemas.TYPES


def test_real_records_are_valid_with_added_fields_too(records):
    any_record = Draft202012Validator(json.loads(driftline("schema").stdout))
    assert {record["type"] for record in records} >= schemas.TYPES - READ_ELSEWHERE
    assert "jamming" in {record.get("statistic") for record in records}
    for record in records:
        any_record.validate(record)
        schemas.validator(record["type"]).validate(record | {"added_later": [1]})


def test_every_field_is_described(records):
    for record in records:
        validator = schemas.validator(record["type"])
        for field in record.keys() - {"evidence"}:
            assert not validator.is_valid(record | {field: [[[None]]]}), (record["type"], field)


def test_the_harness_fails_on_a_wrong_record(records):
    alert = next(record for record in records if record.get("statistic") == "surprise")
    wrong = [{"state": "over"}, {"time": "2012-10-30 01:24"}, {"id": "7"}, {"statistic": "shift"}, {"score": "4"}]
    lacking = [{name: value for name, value in alert.items() if name != left} for left in ["onset", "threshold"]]
    for record in [alert | fields for fields in wrong] + lacking:
        with pytest.raises(ValidationError):
            parse(json.dumps(record | {"pipeline": "never seen"}))
