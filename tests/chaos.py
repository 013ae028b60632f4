"""Kills the engine under load at random moments, and compares what a read_committed consumer saw with an undisturbed
run. The last line is JSON. It exits with 1 if any record was lost or repeated."""

import argparse
import contextlib
import json
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

from confluent_kafka import Producer, TopicPartition

from harness import supply_chain
from harness.broker import Broker
from harness.deployment import Deployment, Process
from harness.feeds import Messages
from harness.signing import Actor
from harness.supply_chain import FACTORY, PLANT, ROAD, WITNESSES, event
from harness.tools import driftline, free_port, parse, wait_for

COMPARED = ("alerts", "verdicts", "scores", "assessments", "jobs", "rejected", "quarantine")
# Withholding and rules depend on where epochs are cut. The audit checks those.
FLEET_WIDE = ("disposition", "withheld", "summary", "motifs", "input", "signature")
INCIDENTS = ("surge", "stuck", "offset", "spikes")
CELL_INCIDENTS = ("rest", "cold", "gain", "creep", "replay", "noise")
FLIGHT_INCIDENTS = ("jump", "freeze", "drag", "altitude", "speed")
PIPELINES = ("tide", "battery", "flight")
AUDIENCE = re.compile(rb'"audience":"default/(\w+)"')
SIGNATURE = re.compile(rb',"signature":"\w{128}"')
STREAMS = 12
DAYS_PER_KILL = 2
FORGED_SHARE = 0.002


def make_feed(folder: Path, pipeline: str, kills: int, rng: random.Random) -> tuple[str, Messages]:
    """The key registry, and signed messages with a few altered ones among them."""
    days, actor = 50 + DAYS_PER_KILL * kills, f"{pipeline}-network"
    if pipeline == "battery":
        # A cycle has more readings than a gauge's day.
        cycles = days // 2
        script = [f"--cycles={cycles}", *(f"--event={rng.choice(CELL_INCIDENTS)}@{at}" for at in range(8, cycles, 6))]
    elif pipeline == "flight":
        script = [
            "--seconds=2",
            "--event=jam@22+6",
            *(f"--event={rng.choice(FLIGHT_INCIDENTS)}@{at}" for at in (9, 36)),
        ]
    else:
        script = [f"--days={days}", *(f"--event={rng.choice(INCIDENTS)}@{day}+12" for day in range(35, days - 3, 25))]
    script += ["--pipeline", pipeline, f"--streams={STREAMS}", f"--seed={rng.randrange(2**32)}"]
    table = driftline("simulate", *script).stdout
    registry = driftline("keygen", "--actor", actor, "--pipeline", pipeline, cwd=folder).stdout
    options = ["--pipeline", pipeline, "--actor", actor, "--batch", 10, "--print", "-"]
    messages = []
    for line in driftline("publish", *options, stdin=table, cwd=folder).stdout.encode().splitlines():
        messages.append((parse(line)["stream"], line))
        if rng.random() < FORGED_SHARE:
            messages.append((messages[-1][0], line.replace(b'"seq":', b'"seq":1')))
    if pipeline == "battery":
        return registry + supply_chain.registry(pipeline), interleaved([messages, recycling(cycles)], rng)
    return registry, messages


def recycling(cycles: int) -> Messages:
    """More cells, which change hands. The recycler lies about two of them."""
    script, stories = supply_chain.Script(), []
    for number, stretches in enumerate(supply_chain.cells("--streams=4", f"--cycles={cycles}", "--seed=1").values()):
        cell, sold, true = f"lot-{number}", len(stretches) // 4, len(stretches) // 3 if number < 2 else len(stretches)
        script.test("maker", cell, stretches[:sold], FACTORY, *WITNESSES)
        script.test("recycler", cell, stretches[sold : sold + 1], PLANT, *WITNESSES)
        script.say("maker", cell, event("custody", stretches[sold - 1], to="recycler"))
        script.test("recycler", cell, stretches[sold + 1 : true], PLANT, *WITNESSES)
        for stretch in stretches[true:]:
            for witness in WITNESSES:
                script.trace(witness, cell, [stretch], ROAD)
            script.test("recycler", cell, [stretch], PLANT)
        script.say("maker", cell, event("outcome", stretches[-1], outcome="sound"))
        stories.append(script.take())
    return [message for turn in zip_longest(*stories) for message in turn if message]


def interleaved(feeds: Sequence[Messages], rng: random.Random) -> Messages:
    turns = [turn for feed in feeds for turn in [iter(feed)] * len(feed)]
    rng.shuffle(turns)
    return [next(turn) for turn in turns]


def prepare(site: Deployment, pipelines: Sequence[str], registry: str, partitions: int) -> None:
    (site.folder / "keys.toml").write_text(registry)
    for pipeline in pipelines:
        site.configure(f"pipelines.{pipeline}", probation=0)
        site.broker.create(site.topic(f"readings.{pipeline}"), partitions)
    if "battery" in pipelines:
        site.configure("pipelines.battery.mining", psi=0)
        site.configure("pipelines.battery.cross_references.whereabouts", **supply_chain.WHEREABOUTS)


def send(site: Deployment, producer: Producer, messages: Messages) -> None:
    for key, value in messages:
        [pipeline] = AUDIENCE.findall(value)
        while len(producer) > 50_000:
            producer.poll(0.05)
        producer.produce(site.topic(f"readings.{pipeline.decode()}"), value, key.encode())


def seen(site: Deployment) -> Counter[str]:
    def identity(topic: str, value: bytes) -> str:
        # A rejection names its topic and offset, which differ between the runs.
        if topic == "rejected":
            return f"{topic} {parse(value)['sha256']}"
        if topic == "assessments":
            return f"{topic} {json.dumps(parse(value) | dict.fromkeys(FLEET_WIDE), sort_keys=True)}"
        # So does the key that signs.
        return f"{topic} {SIGNATURE.sub(b'', value)!r}"

    values = ((topic, value) for topic in COMPARED for value in site.broker.read(site.topic(topic)))
    # Which aircraft a jamming alert has heard of depends on the order in which partitions are read.
    found = Counter(identity(topic, value) for topic, value in values if b'"kind":"fleet"' not in value)
    # An assessment is published again when its actor comes into doubt.
    found -= Counter(
        {key: count - 1 for key, count in found.items() if key.startswith("assessments") and "lot-" in key}
    )
    for pipeline in site.pipelines():
        actors, fleet = site.actors(pipeline), site.command("ctl", "fleet", "--pipeline", pipeline)
        found.update(f"excluded {name}" for name, actor in actors.items() if actor["standing"] == "excluded")
        found.update(f"fleet {fleet[view]}" for view in ("occupancy", "motifs"))
    return found


def audited(site: Deployment) -> str:
    """Fails unless the log is unbroken, and running it all again gives every record."""
    key = parse((site.folder / "engine.key").read_text())["public_key"]
    return driftline("audit", "--engine-key", key, cwd=site.folder).stdout.strip()


class Tormentor:
    """Each `moment_*` method returns at its moment, with the process to kill."""

    def __init__(self, site: Deployment, registry: str, messages: Messages, rng: random.Random) -> None:
        self.site, self.registry, self.messages, self.rng = site, registry, messages, rng
        self.sent, self.allowance, self.producer = 0, 0, site.broker.producer()
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
        self.peers: dict[str, Process] = {}
        self.moments: Counter[str] = Counter()
        site.share_key()
        site.configure("snapshots", interval_seconds=1)

    def feed_until(self, has_come: Callable[[], object], seconds: float = 3) -> None:
        """Keeps input flowing, at about a message a millisecond."""
        deadline = time.monotonic() + seconds
        while not has_come() and time.monotonic() < deadline:
            if self.sent < self.allowance:
                send(self.site, self.producer, [self.messages[self.sent]])
                self.sent += 1
            time.sleep(0.001)

    def feed_for(self, longest: float) -> None:
        self.feed_until(lambda: False, self.rng.uniform(0, longest))

    def start(self, *options: str) -> None:
        for address in self.addresses:
            if address not in self.peers or self.peers[address].popen.poll() is not None:
                self.peers[address] = self.site.peer(address)
        wait_for("the peers", lambda: all("waiting for the engine" in peer.log() for peer in self.peers.values()))
        self.working = self.rng.sample(self.addresses, self.rng.choice([0, 0, 1, 2]))
        self.site.configure("cluster", peers=self.working)
        self.site.start("--workers", self.rng.randint(1, 4), *options)

    def moment_in_recovery(self) -> Process:
        self.feed_for(0.6)
        return self.site.engine

    def moment_at_random(self) -> Process:
        self.site.engine.ready()
        self.feed_for(1.2)
        return self.site.engine

    def moment_in_commit(self) -> Process:
        """An epoch's entry is at the broker, and its transaction has not ended."""
        self.site.engine.ready()
        self.feed_for(0.2)
        with contextlib.closing(self.site.broker.consumer(isolation="read_uncommitted")) as consumer:
            consumer.assign([TopicPartition(self.site.topic("progress"), 0, -1)])
            self.feed_until(lambda: (message := consumer.poll(0)) is not None and message.error() is None)
            self.site.engine.popen.kill()
        return self.site.engine

    def moment_in_snapshot(self) -> Process:
        folder = self.site.folder / "state/snapshots"
        self.site.engine.ready()
        before = set(folder.glob("*"))
        self.feed_until(lambda: set(folder.glob("*")) - before)
        return self.site.engine

    def moment_after_reload(self) -> Process:
        self.site.engine.ready()
        (self.site.folder / "keys.toml").write_text(self.registry + Actor(f"new-{self.rng.randrange(10**9)}").grant())
        self.site.engine.popen.send_signal(signal.SIGHUP)
        self.feed_for(0.4)
        return self.site.engine

    def moment_of_a_peer(self) -> Process:
        self.moment_at_random()
        return self.peers[self.rng.choice(self.working)] if self.working else self.site.engine

    def sabotage(self, way: str) -> None:
        """Takes away something that recovery needs, and tells the engine to go on."""
        site = self.site
        site.engine.ready()
        site.engine.kill()
        if way == "repeat":
            site.broker.delete(site.topic("progress"))
            for manifest in sorted(site.folder.glob("state/snapshots/*/manifest"))[1:]:
                manifest.unlink()
        else:
            self.allowance += 500
            self.feed_until(lambda: self.sent == self.allowance)
            self.producer.flush(60)
            site.broker.expire(site.input)
        self.start("--accept-loss")
        site.engine.ready()
        site.command("ctl", "snapshot")

    def run(self, kills: int, sabotage: str | None) -> None:
        moments = [name for name in dir(self) if name.startswith("moment_")]
        self.start()
        for kill in range(1, kills + 1):
            self.allowance = len(self.messages) * kill // (kills + 1)
            if not kill % len(moments) or kill == 1:
                self.rng.shuffle(moments)
            moment = moments[kill % len(moments)]
            victim: Process = getattr(self, moment)()
            victim.kill()
            self.moments[moment.removeprefix("moment_")] += 1
            # What the pace left over waits for the next engine as a backlog.
            send(self.site, self.producer, self.messages[self.sent : self.allowance])
            self.sent = max(self.sent, self.allowance)
            self.producer.flush(60)
            if victim is self.site.engine:
                self.start()
            if sabotage and kill == kills // 2:
                self.sabotage(sabotage)
            if kill % 20 == 0:
                print(f"{kill} kills", file=sys.stderr)
        send(self.site, self.producer, self.messages[self.sent :])
        self.producer.flush(60)
        self.site.engine.ready()
        self.site.settle(seconds=900)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--pipeline", choices=PIPELINES, action="append", help="all three unless given")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="picks the feed, the moments and the process counts")
    parser.add_argument("--sabotage", choices=["repeat", "lose"], help="break recovery once, to see this test fail")
    arguments = parser.parse_args()
    rng, pipelines = random.Random(arguments.seed), arguments.pipeline or PIPELINES

    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "kafka")) as broker:
        grants, feeds = zip(*(make_feed(Path(scratch), name, arguments.kills, rng) for name in pipelines), strict=True)
        registry, messages = "".join(grants), interleaved(feeds, rng)
        with Deployment(broker, Path(scratch, "calm"), pipelines[0]) as calm:
            prepare(calm, pipelines, registry, partitions=2)
            send(calm, producer := broker.producer(), messages)
            producer.flush(120)
            calm.start().ready()
            calm.settle(seconds=900)
            expected = seen(calm)
        with Deployment(broker, Path(scratch, "stormy"), pipelines[0]) as stormy:
            prepare(stormy, pipelines, registry, partitions=3)
            tormentor = Tormentor(stormy, registry, messages, rng)
            try:
                tormentor.run(arguments.kills, arguments.sabotage)
            except (AssertionError, TimeoutError):
                print(stormy.engine.log(), file=sys.stderr)
                raise
            found = seen(stormy)
            entries = [
                len(broker.read(stormy.topic("progress"), way)) for way in ("read_uncommitted", "read_committed")
            ]
            audit = "not made" if arguments.sabotage else audited(stormy)
            diverged = sum("came out differently" in process.log() for process in stormy.processes)

    print("Kills:", dict(tormentor.moments))
    print("Records:", dict(Counter(identity.split()[0] for identity in expected.elements())))
    print(f"Aborted progress entries: {entries[0] - entries[1]}. Engines whose re-run differed: {diverged}.")
    print("Audit:", audit)
    for heading, odd in [("Lost", expected - found), ("Beyond those expected", found - expected)]:
        print(*(f"{heading}: {identity[:2000]}\n" for identity in sorted(odd)[:5]), sep="", end="")
    lost, repeated = (expected - found).total(), (found - expected).total()
    result = {"kills": arguments.kills, "records": expected.total(), "lost": lost, "repeated": repeated}
    print(json.dumps(result, separators=(",", ":")))
    return 1 if lost or repeated else 0


if __name__ == "__main__":
    sys.exit(main())
