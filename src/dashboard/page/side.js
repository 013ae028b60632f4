// The engine's health, the actors' trust, and rejections.

import { Chart } from "./charts.js";
import { byId, facts, fill, h } from "./dom.js";
import { ago, brief, count, plural, sentenceCase, span } from "./words.js";

/** The rate is the mean over this many refreshes. */
const RATE_SAMPLES = 6;
let samples = [];
/** Ten minutes of refreshes. */
const RATES_DRAWN = 300;
let rates = [];
const history = new Chart(byId("rate"));

/** In the server's order. */
const STANDINGS = [
  { standing: "probation", label: "On probation", tone: "unexplained", rank: 1 },
  { standing: "trusted", label: "Trusted", tone: "normal", rank: 2 },
  { standing: "excluded", label: "Excluded", tone: "sensor_fault", rank: 0 },
];

export function showSide(view) {
  showHealth(view);
  showActors(view);
  showRejections(view);
}

function rate(now, readings) {
  samples = [...samples.filter((it) => it.readings <= readings && it.now < now), { now, readings }].slice(-RATE_SAMPLES);
  const seconds = (now - samples[0].now) / 1e6;
  return seconds >= 1 ? (readings - samples[0].readings) / seconds : null;
}

function showHealth({ health, now, deployment, version }) {
  const figure = (value, label) => h("div", h("strong", value), h("span.quiet", label));
  const [speed, [usual, worst]] = [rate(now, health.readings), health.latency_seconds];
  if (speed != null) rates = [...rates.filter(([time]) => time < now), [now, speed]].slice(-RATES_DRAWN);
  const lines = [{ label: "Readings a second", tone: "normal" }];
  history.show({ title: "Readings a second", lines, rows: rates, fromZero: true, empty: "Measuring…" });

  const { snapshots, peers } = health;
  const badSnapshots = (snapshots.failed ?? 0) + (snapshots.damaged ?? 0);
  const [working, missing] = [peers.working ?? 0, peers.missing ?? 0];
  fill(
    byId("vitals"),
    h("div.head", h("h2", "Engine"), h("span.quiet.aside", `${deployment} · version ${version}`)),
    h(
      "div.figures",
      figure(speed == null ? "–" : speed < 10 ? brief(speed) : count(speed), "readings a second"),
      figure(usual == null ? "–" : span(usual), "median delay"),
    ),
    facts([
      worst != null && ["Delay of the slowest 1%", span(worst)],
      ["Unread messages", count(health.lag)],
      ["Verdicts awaited", count(health.job_backlog)],
      health.last_snapshot_seconds > 0 && ["Last snapshot", ago(health.last_snapshot_seconds * 1e6, now)],
      badSnapshots > 0 && ["Snapshots failed or damaged", count(badSnapshots), "sensor_fault"],
      health.recoveries > 0 && ["Recoveries from failure", count(health.recoveries), "unexplained"],
      working + missing > 0 && ["Peers working", `${working} of ${working + missing}`, missing && "unexplained"],
      health.memory_bytes > 0 && ["Memory", `${count(health.memory_bytes / 1e6)} MB`],
      health.started_seconds > 0 && ["Running for", span(Math.ceil(now / 1e6 - health.started_seconds))],
    ]),
  );
}

function showActors({ actors: { standings, first }, health, trouble }) {
  const standingOf = (actor) => STANDINGS.find(({ standing }) => standing === actor.standing);
  const sorted = first.toSorted((a, b) => standingOf(a).rank - standingOf(b).rank || a.weight - b.weight);
  const item = (actor) => {
    const { label, tone } = standingOf(actor);
    const [failures, results] = ["failures", "results"].map((name) => actor.cross_checks[name] + actor.conduct[name]);
    return h(
      "li",
      h("div.line", h("bdi.name", actor.actor_id), h("span.tag", actor.pipeline), h(`b.aside.${tone}`, label)),
      h("p", `Weight ${actor.weight.toFixed(2)} · `, results ? `failed ${failures} of its last ${plural(results, "check")}` : "never checked"),
    );
  };
  const tally = STANDINGS.flatMap(({ label }, index) => (standings[index] ? `${count(standings[index])} ${label.toLowerCase()}` : []));
  const held = health.held_messages > 0 ? [`${plural(health.held_messages, "message")} held`] : [];
  const none = trouble ? "Shown once the engine is live." : "No signer has been checked yet.";
  fill(
    byId("actors"),
    h("div.head", h("h2", "Trust in actors")),
    h("p.quiet", [...tally, ...held].join(" · ")),
    h("ul.list", sorted.length ? sorted.map(item) : h("li.empty", none)),
  );
}

function showRejections({ rejections, health }) {
  const reasons = Object.entries(health.rejections).sort(([, a], [, b]) => b - a);
  const item = ([reason, messages]) => {
    const last = rejections.find((rejection) => rejection.reason === reason);
    return h(
      "li",
      h("div.line", h("span.name", sentenceCase(reason)), h("b.aside", count(messages))),
      last && h("p.long", { title: last.detail }, last.stream && ["Last for ", h("bdi", last.stream), ": "], last.detail),
    );
  };
  fill(
    byId("rejections"),
    h("div.head", h("h2", "Rejected messages"), h("span.quiet.aside", "since its start")),
    h("ul.list", reasons.length ? reasons.map(item) : h("li.empty", "None.")),
  );
}
