"""Times `driftline forward` on a storm of alerts, into a real Alertmanager and then into a webhook."""

import argparse
import tempfile
import time
from pathlib import Path

from harness.broker import Broker
from harness.deployment import Deployment, Process
from harness.targets import Alertmanager, Receiver, alert, forward, verdict
from harness.tools import wait_for


def report(what: str, count: int, began: float, forwarder: Process) -> None:
    seconds, cpu, peak = time.monotonic() - began, forwarder.cpu_seconds(), forwarder.memory("VmHWM") / 1e6
    print(f"{what}: {count} in {seconds:.1f} s, on {cpu:.1f} CPU-seconds and {peak:.0f} MB", flush=True)


def measure(site: Deployment, receiver: Receiver, episodes: int) -> None:
    names = [f"gauge-{number}" for number in range(episodes)]
    for topic, records in [("alerts", map(alert, names)), ("verdicts", (verdict(it, "physical") for it in names))]:
        site.broker.create(site.topic(topic), 4)
        site.broker.send(site.topic(topic), records)

    alertmanager = Alertmanager(site).start()
    began, forwarder = time.monotonic(), forward(site, "--alertmanager", alertmanager.url).ready()
    wait_for("the alerts", lambda: forwarder.metric("forward_delivered_total") >= episodes, 600)
    report("alerts from a cold start into Alertmanager", int(forwarder.metric("forward_firing")), began, forwarder)
    forwarder.stop()
    alertmanager.process.kill()

    site.configure("forward.webhooks.bench", url=receiver.url, history_minutes=600, signing_secret="A" * 32)
    began, forwarder = time.monotonic(), forward(site)
    wait_for("the records", lambda: len(receiver.requests) >= 2 * episodes, 600)
    report("signed records to a webhook in Python", len(receiver.requests), began, forwarder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000)
    episodes = parser.parse_args().episodes
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder, "kafka")) as broker,
        Deployment(broker, Path(folder, "site")) as site,
        Receiver() as receiver,
    ):
        measure(site, receiver, episodes)
