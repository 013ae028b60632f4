"""Checks records against the files in schemas/, with a validator that shares nothing with their generator."""

import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator

FOLDER = Path(__file__).resolve().parents[2] / "schemas"
TYPES = {path.stem for path in FOLDER.glob("*.json")}
# Of each shape of record, so many are checked, and then one in so many.
FIRST, THEN_EVERY = 20, 50

seen: Counter[tuple[object, ...]] = Counter()


@cache
def validator(kind: str) -> "Draft202012Validator":
    # Benchmarks import the harness into processes whose memory they measure.
    from jsonschema import Draft202012Validator

    return Draft202012Validator(json.loads((FOLDER / f"{kind}.json").read_text()))


def sample(record: dict[str, Any]) -> None:
    """Fails on a record that breaks its schema. An audit's findings only name a record's type."""
    if isinstance(record, dict) and record.get("type") in TYPES and "problem" not in record:
        shape = (record["type"], record.get("pipeline"), *record, *map(type, record.values()))
        seen[shape] += 1
        if seen[shape] <= FIRST or seen[shape] % THEN_EVERY == 0:
            validator(record["type"]).validate(record)
