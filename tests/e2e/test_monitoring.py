"""The files in docker/prometheus and docker/grafana, on a real Prometheus."""

import json
import re
import shutil
import subprocess
import urllib.parse

import pytest

from harness.tools import ROOT, free_port, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")

SHIPPED = ROOT / "docker/prometheus"
DASHBOARD = json.loads((ROOT / "docker/grafana/dashboards/driftline.json").read_text())
ALERTS = re.findall(r"- alert: (\w+)", (SHIPPED / "rules.yml").read_text())

LABEL_LIST = r"\b(?:by|without|on|ignoring|group_left|group_right)\s*\(([^)]*)\)"
# A name that is neither an operator nor called, with any matchers.
SELECTOR = r"\b(?!(?:and|or|unless|bool|offset)\b)([a-zA-Z_][\w:]*)\b(?!\s*\()(\{[^}]*\})?"


class Prometheus:
    """It runs the shipped files, with other targets and shorter intervals."""

    def __init__(self, site, engines):
        folder, address = shutil.copytree(SHIPPED, site.folder / "prometheus"), f"127.0.0.1:{free_port()}"
        config, targets = folder / "prometheus.yml", folder / "targets.yml"
        config.write_text(config.read_text().replace("_interval: 15s", "_interval: 1s"))
        addresses = json.dumps([engine.address for engine in engines])
        text, replaced = re.subn(r"(?<=targets: )\[.*\]", addresses, targets.read_text())
        assert replaced == 1
        targets.write_text(text)
        options = [f"--config.file={config}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
        self.process = site.spawn("prometheus", *options, address=address)
        wait_for("Prometheus", lambda: self.process.http("/-/ready")[0] == 200)

    def get(self, path, **parameters):
        status, text = self.process.http(f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert status == 200, (parameters, text)
        return json.loads(text)["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def rules(self):
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]

    def unknown(self, expression):
        """The selectors, label values and grouping labels in it that no stored series has."""
        missing, labels = [], set()
        for name, matchers in re.findall(SELECTOR, re.sub(LABEL_LIST, "", expression)):
            series = self.get("series", **{"match[]": name + matchers})
            labels.update(*series)
            missing += [] if series else [name + matchers]
            for label, choices in re.findall(r'(\w+)=~"([\w|]+)"', matchers):
                missing += sorted(set(choices.split("|")) - {one[label] for one in series})
        if "ALERTS" not in expression:  # Its labels depend on what is firing.
            missing += sorted(set(re.findall(r"\w+", " ".join(re.findall(LABEL_LIST, expression)))) - labels)
        return missing


def dashboard_queries():
    """Each with its variables filled in, and the labels that its legend shows."""
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            assert panel["datasource"]["uid"] == "${datasource}"
            expression = target["expr"].replace("$deployment", "default").replace("$__rate_interval", "10m")
            yield expression, set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))


def test_the_rules_fire_and_stay_quiet_when_they_should():
    subprocess.run(["promtool", "check", "config", "--lint-fatal", SHIPPED / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", *SHIPPED.glob("*.test.yml")], check=True)


def test_each_rule_has_a_test_and_a_remedy():
    assert set(re.findall(r'alertname="(\w+)"', (SHIPPED / "rules.test.yml").read_text())) == set(ALERTS)
    section = (ROOT / "docs/operations.md").read_text().partition("### Alert rules\n")[2].partition("\n#")[0]
    assert re.findall(r"^\| `(\w+)`", section, re.MULTILINE) == ALERTS


def test_the_rules_and_the_dashboard_work_on_what_an_engine_serves(site, story):
    site.share_key()
    site.configure("snapshots", location="snapshots")
    site.send(story.first)
    engine = site.start().ready()
    site.configure(state_dir="standby")
    standby, site.engine = site.start(), engine
    wait_for("it to stand by", lambda: "standing by" in standby.http("/readyz")[1])
    prometheus = Prometheus(site, [engine, standby])

    # A rate needs a sample from before the traffic.
    wait_for("both to be scraped", lambda: len(prometheus.query("driftline_ready")) == 2)
    site.send([*story.second, ("x", b"junk")])
    site.settle()
    readings = sum(map(len, story.streams.values()))
    wait_for("the readings", lambda: prometheus.query(f"sum(driftline_readings_total) == {readings}"))
    wait_for("a sweep", lambda: prometheus.query("driftline_streams == 6"))

    queries = list(dashboard_queries())
    for expression, legend in queries:
        if "ALERTS" not in expression:
            found = wait_for(expression, lambda expression=expression: prometheus.query(expression), 30)
            assert all(legend <= series["metric"].keys() for series in found), expression

    wait_for("every rule to be evaluated", lambda: all(rule["health"] == "ok" for rule in prometheus.rules()))
    assert sorted(rule["name"] for rule in prometheus.rules()) == sorted(ALERTS)
    about_the_standby = f'ALERTS{{instance="{standby.address}"}} or ALERTS{{alertname="DriftlineDown"}}'
    wait_for("no alert about the standby", lambda: not prometheus.query(about_the_standby))

    standby.kill()
    wait_for("the standby to be missed", lambda: prometheus.query('ALERTS{alertname="DriftlineStandbyDown"}'))
    engine.kill()
    wait_for("the engine to be missed", lambda: prometheus.query('ALERTS{alertname="DriftlineDown"}'))

    for rule in prometheus.rules():
        assert rule["health"] == "ok" and rule["annotations"]["summary"]
        assert rule["annotations"]["runbook"] == "docs/operations.md#alert-rules"
        assert prometheus.unknown(rule["query"]) == [], rule["name"]
    for expression, _ in queries:
        prometheus.query(expression)
        assert prometheus.unknown(expression) == [], expression
    variable = re.fullmatch(r"label_values\((.+), (\w+)\)", DASHBOARD["templating"]["list"][1]["query"])
    assert prometheus.get(f"label/{variable[2]}/values", **{"match[]": variable[1]}) == ["default"]

    # Prometheus takes each of these mistakes without complaint.
    for expression, mistake in {
        "driftline_ready unless rate(driftline_epoch_total[5m]) > 0": "driftline_epoch_total",
        'driftline_peers{state="lost"}': 'driftline_peers{state="lost"}',
        'driftline_rejections_total{reason=~"fork|spoon"}': "spoon",
        "sum by (pipeline) (driftline_lag_offsets)": "pipeline",
    }.items():
        assert prometheus.unknown(expression) == [mistake]
