"""Saves streams of the battery, flight and generic pipelines in mid-course, for later builds to open.

Run it when a format changes, with a new folder in tests/fixtures. Never change the folder of a released format.
"""

import gzip
import math
import random
import sys
import tempfile
from pathlib import Path

from harness.supply_chain import FACTORY, PLANT, ROAD, Script, cells, event, registry
from harness.tools import driftline

CONFIG = """[pipelines.battery]
probation = 0
cross_references.whereabouts = { events = ["position"], field = "position", tolerance = 2000, within_minutes = 10 }
[pipelines.flight]
[pipelines.generic]
channels = ["flow", "heat"]
"""


def disputed_cell() -> str:
    script, [cycles] = Script(), cells("--cycles", 14).values()
    script.test("maker", "cell", cycles[:-2], FACTORY, "carrier")
    script.say(
        "maker", "cell", event("outcome", cycles[-3], outcome="sound"), event("custody", cycles[-3], to="recycler")
    )
    script.trace("carrier", "cell", cycles[-2:], ROAD)
    script.test("recycler", "cell", cycles[-2:], PLANT)
    return "".join(value.decode() + "\n" for _, value in script.take())


def main(fixture: Path) -> None:
    fixture.mkdir(parents=True)
    (fixture / "config.toml").write_text(CONFIG)
    flight, rng = driftline("simulate", "--pipeline", "flight", "--event", "drag@15").stdout, random.Random(0)
    rows = (f"pump,2024-01-01T00:{at // 60:02}:{at % 60:02}Z,{math.sin(at / 9)},{rng.random()}\n" for at in range(900))
    feeds = {
        "battery": disputed_cell(),
        "flight": "".join(flight.splitlines(keepends=True)[:1000]),
        "generic": "stream,timestamp,flow,heat\n" + "".join(rows),
    }
    with tempfile.TemporaryDirectory() as scratch:
        (keys := Path(scratch, "keys.toml")).write_text(registry("battery"))
        for pipeline, feed in feeds.items():
            options = ["--config", fixture / "config.toml", "--save-state", state := Path(scratch, pipeline)]
            options += ["--keys", keys] if pipeline == "battery" else []
            driftline("replay", "--pipeline", pipeline, *options, "-", stdin=feed)
            (fixture / f"{pipeline}.state.gz").write_bytes(gzip.compress(state.read_bytes(), mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
