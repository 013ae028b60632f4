// One stream: its signal, its drift score and its clusters.

import { Chart } from "./charts.js";
import { byId, chosen, fill, h, linkToStream, tabs } from "./dom.js";
import { SEVERITIES, ago, moment, plural, sentenceCase, sign, span } from "./words.js";

const [signal, drift] = ["signal", "drift"].map((id) => new Chart(byId(id)));

/** By the `statistic` that alerts name them with. */
const SCORES = {
  surprise: { label: "Each reading", unit: "standard deviations from expected" },
  novelty: { label: "Each window", unit: "distance from known patterns, in cluster radii" },
  jsd: { label: "Mix of patterns", unit: "divergence from its own past, in nats" },
};

export function showStream({ focus, now, trouble }) {
  const portrait = focus?.portrait;
  byId("stream-charts").hidden = !portrait?.moments;
  byId("stream").classList.toggle("bare", !portrait?.moments);
  if (!focus) {
    fill(byId("stream-head"), h("h2", "No stream to show"));
    return fill(byId("stream-facts"), "A stream appears here with its first accepted reading.");
  }
  const [worst] = focus.alerts;
  const calm = portrait?.state.status === "monitored" ? "normal" : "unwatched";
  const severity = worst && worst.ended == null ? worst.severity : portrait && calm;
  fill(
    byId("stream-head"),
    severity && sign(severity),
    h("h2.title", h("bdi", focus.stream)),
    h("span.tag", focus.pipeline),
    severity && h(`b.${severity}`, SEVERITIES[severity].name),
    chosen().has("stream")
      ? h("a.aside.action", { href: linkToStream({}) }, "Follow the alerts")
      : [h("span.quiet.aside", "Following the alerts"), h("a.action", { href: linkToStream(focus) }, "Stay here")],
  );
  fill(byId("stream-facts"), portrait ? describe(portrait.state, now) : absence(focus, trouble));
  if (!portrait?.moments) return;

  const bands = focus.alerts.map(({ severity, onset, ended }) => {
    return { label: SEVERITIES[severity].name, tone: severity, from: onset, to: ended ?? Infinity };
  });
  showSignal(portrait, focus, bands);
  showDrift(portrait, focus, bands);
  showClusters(portrait.windows);
}

function absence(focus, trouble) {
  if (trouble) return "Its readings are shown once the engine is live.";
  if (focus.chosen?.kind === "fleet") return "This alert sums up many streams, and has no readings of its own.";
  return "The engine holds no stream of this name.";
}

function describe({ status, readings, last_heard, muted_until, monitor, gate }, now) {
  const held = Object.values(gate.held_messages).reduce((sum, messages) => sum + messages, 0);
  const parts = [
    status !== "monitored" && sentenceCase(status) + (muted_until ? ` until ${moment(muted_until)}` : ""),
    `Heard ${ago(Date.parse(last_heard) * 1000, now)}`,
    monitor?.newest_reading && `newest reading ${moment(monitor.newest_reading)}`,
    plural(readings, "reading") + (monitor?.usual_interval_seconds ? `, every ${span(monitor.usual_interval_seconds)}` : ""),
    gate.custodian && `signed by ${gate.custodian}`,
    held && `${plural(held, "message")} held`,
    monitor?.warming_up && h("span", { title: monitor.warming_up_because }, "still learning what is normal"),
  ];
  return parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]);
}

/** The plot that best shows an alert: of the time that its verdict covers, and of the channel at fault. */
function mostTelling(plots, { verdict, alert }) {
  const blamed = verdict?.record.verdict === "sensor_fault" ? verdict : alert?.record.channel ? alert : verdict;
  const middle = (1000 * (Date.parse(verdict?.record.from) + Date.parse(verdict?.record.to))) / 2;
  const merit = ({ channel, points }) =>
    2 * (points[0][0] <= middle && middle <= points.at(-1)[0]) + (channel === blamed?.record.channel);
  return plots.toSorted((a, b) => merit(b) - merit(a))[0];
}

function showSignal({ plots }, focus, bands) {
  const plot = plots.find(({ title }) => title === chosen().get("plot")) ?? mostTelling(plots, focus);
  const isExpected = plot?.points.some(([, , expected]) => expected != null);
  signal.show({
    title: sentenceCase(plot?.title ?? "signal"),
    unit: plot?.unit,
    choices: tabs("plot", plots.map(({ title }) => [title, sentenceCase(title)]), plot?.title),
    lines: [{ label: "Measured", tone: "ink" }, isExpected && { label: "Expected", tone: "normal", dashed: true }].filter(Boolean),
    rows: plot?.points.map((point) => point.slice(0, isExpected ? 3 : 2)),
    bands,
    empty: "There are no recent readings to draw.",
  });
}

function showDrift({ moments, windows }, { alert }, bands) {
  const rows = {
    surprise: moments.map(({ time, surprise, threshold }) => [time, surprise, threshold]),
    novelty: windows.map(({ time, novelty }) => [time, ...novelty]),
    jsd: windows.map(({ time, jsd }) => [time, ...jsd]),
  };
  const known = Object.keys(SCORES).filter((name) => rows[name].length > 1);
  const name = [chosen().get("score"), alert?.record.statistic, known[0]].find((name) => known.includes(name));
  const hasThreshold = rows[name]?.some(([, , threshold]) => threshold != null);
  const failures = runs(name === "surprise" ? moments : [], ({ surprise }) => surprise == null).filter(({ key }) => key);
  drift.show({
    title: "Drift score",
    unit: SCORES[name]?.unit,
    choices: tabs("score", known.map((name) => [name, SCORES[name].label]), name),
    lines: [{ label: "Score", tone: "ink" }, hasThreshold && { label: "Threshold", tone: "unexplained", dashed: true }].filter(Boolean),
    rows: rows[name]?.map((row) => row.slice(0, hasThreshold ? 3 : 2)),
    bands: failures.length ? failures.map((run) => ({ label: "Failed a fault test", tone: "sensor_fault", ...run })) : bands,
    fromZero: true,
    empty: "Scores begin once it has sent a few readings.",
  });
}

/** Joins neighbours that have the same key. */
function runs(items, keyOf) {
  const found = [];
  for (const item of items) {
    const key = keyOf(item);
    if (!found.length || found.at(-1).key !== key) found.push({ key, from: item.time, length: 0 });
    Object.assign(found.at(-1), { to: item.time, length: found.at(-1).length + 1 });
  }
  return found;
}

function showClusters(windows) {
  const keyOf = ({ novelty, suspect, cluster }) => (novelty[0] == null ? "missing" : suspect ? "suspect" : cluster);
  const piece = ({ key, from, to, length }) => {
    const [tone, label, means] = {
      missing: ["missing", "no score", "Too few readings to score"],
      suspect: ["suspect", "fault", "Failed a fault test"],
    }[key] ?? ["cluster", key, `Cluster ${key}`];
    // From olive to violet, since red is for faults. The golden ratio keeps near numbers apart.
    const shade = `oklch(${0.38 + 0.07 * (key % 3)} 0.07 ${110 + 200 * ((key * 0.618) % 1)})`;
    const style = { flexGrow: length, backgroundColor: tone === "cluster" ? shade : "" };
    return h(`li.${tone}`, { style, title: `${means}, ${moment(from)} to ${moment(to)}` }, label);
  };
  const ends = windows.length > 0 && h("span.quiet.aside", `${moment(windows[0].time)} to ${moment(windows.at(-1).time)}`);
  fill(
    byId("clusters"),
    h("figcaption", h("h3", "Cluster timeline", h("span.quiet", " the known pattern that each window is nearest to")), ends),
    windows.length ? h("ol.strip", runs(windows, keyOf).map(piece)) : h("p.empty", "Its first window is still filling."),
  );
}
