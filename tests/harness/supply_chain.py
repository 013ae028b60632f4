"""A maker, a carrier and a recycler who sign what they know, or make up, about battery cells."""

from collections import defaultdict

from .feeds import Messages
from .signing import Actor, Chain
from .tools import Record, driftline

WHEREABOUTS = {"events": ["position"], "field": "position", "tolerance": 2000, "within_minutes": 10}
FACTORY, ROAD, PLANT = (51.44, 5.47), (52.3, 7.4), (53.55, 9.99)
WITNESSES = ("carrier", "insurer")
ACTORS = {name: Actor(name) for name in ("maker", "recycler", *WITNESSES)}

Cycle = list[Record]


def registry(*pipelines: str) -> str:
    grants = (
        actor.grant('", "'.join(pipelines)) + "witness = true\n" * (name in WITNESSES) for name, actor in ACTORS.items()
    )
    return "".join(grants)


def cells(*options: object) -> dict[str, list[Cycle]]:
    """Each simulated cell's readings, in stretches of about a cycle."""
    streams = defaultdict(list)
    for row in driftline("simulate", "--pipeline", "battery", *options).stdout.splitlines()[1:]:
        stream, timestamp, *values = row.split(",")
        channels = zip(("voltage", "current", "temperature"), map(float, values), strict=False)
        streams[stream].append({"timestamp": timestamp, **dict(channels)})
    return {cell: [rows[at : at + 400] for at in range(0, len(rows), 400)] for cell, rows in streams.items()}


def position(cycle: Cycle, place: tuple[float, float]) -> Record:
    return {"type": "position", "timestamp": cycle[0]["timestamp"], "latitude": place[0], "longitude": place[1]}


def event(kind: str, after: Cycle, **fields: object) -> Record:
    return {"type": kind, "timestamp": after[-1]["timestamp"], **fields}


class Script:
    """Signs messages, and keeps them until they are taken."""

    def __init__(self, pipeline: str = "battery", without: str = "") -> None:
        self.audience, self.without = f"default/{pipeline}", without
        self.chains: dict[tuple[str, str], Chain] = {}
        self.messages: Messages = []

    def say(self, actor: str, cell: str, *events: Record, readings: Cycle | None = None) -> None:
        chain = self.chains.setdefault((actor, cell), Chain(ACTORS[actor], cell, self.audience))
        if actor != self.without:
            self.messages.append(chain.sign(readings or [], events))

    def take(self) -> Messages:
        taken, self.messages = self.messages, []
        return taken

    def test(self, actor: str, cell: str, cycles: list[Cycle], place: tuple[float, float], *witnesses: str) -> None:
        """`actor` reports the cycles from a place, which the witnesses bear out."""
        for cycle in cycles:
            for witness in witnesses:
                self.trace(witness, cell, [cycle], place)
            self.say(actor, cell, position(cycle, place), readings=cycle)

    def trace(self, witness: str, cell: str, cycles: list[Cycle], place: tuple[float, float]) -> None:
        for cycle in cycles:
            self.say(witness, cell, position(cycle, place))
