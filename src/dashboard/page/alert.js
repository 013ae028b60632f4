// One alert: its verdict, what the verifier recovered and checked, and its proof.

import { Chart } from "./charts.js";
import { byId, chosen, facts, fill, h, linkToStream, tabs } from "./dom.js";
import { brief, full, moment, outcome, plural, sentenceCase, sign } from "./words.js";

const forcing = new Chart(byId("forcing"));

const FORCINGS = {
  wind_stress_pa: { label: "Wind", unit: "wind stress onshore, Pa" },
  pressure_hpa: { label: "Air", unit: "change in pressure, hPa" },
  discharge_m3_s: { label: "River", unit: "change in flow, m³/s" },
  boundary_m: { label: "Sea", unit: "level at the mouth, m" },
};

/** A label, a unit and any scale for each field of the evidence that is known here. Others show under their own names. */
const FINDINGS = {
  capacity_ah: ["Capacity", "Ah"],
  starting_state_of_charge: ["Charge at the start", "%", 100],
  resistance_ohm: ["Resistance", "Ω"],
  resistance_change_ohm: ["Change in resistance", "Ω"],
  polarisation_ohm: ["Polarisation", "Ω"],
  heating_k_per_h: ["Heating", "°C an hour"],
  load_g: ["Load", "g"],
  wind_speed: ["Wind", "m/s"],
  wind_direction: ["Wind from", "degrees"],
  velocity_lag_s: ["Velocity reports lag by", "s"],
};

const CHECKS = {
  fit: "Model fits the readings",
  vertical_fit: "Model fits the altitudes",
  spectrum: "Wind varies as weather does",
  cross_variable: "Wind matches the pressure",
  ensemble: "Repeated solves agree",
  measured_wind: "Measured wind agrees",
  thermal: "Heat matches the load",
  cause: "Rest, heat or load explains it",
  load: "Load can be flown",
  airspeed: "Airspeed can be flown",
  power: "Engines could do it",
  wind: "Wind is possible",
};

const OTHER_ALERTS = 2;

export function showAlert({ focus, key }) {
  const alert = focus?.chosen;
  byId("alert").hidden = !alert;
  if (!alert) return;
  const others = focus.alerts.filter(({ id }) => id !== alert.id).slice(0, OTHER_ALERTS);
  const other = (it) => h("a", { href: linkToStream(it, it.id), title: outcome(it) }, sign(it.severity), moment(it.onset));
  const why = alert.summary || "It is still firing, but the alerts topic no longer has its record.";
  fill(
    byId("verdict"),
    h(
      "div.head",
      sign(alert.severity),
      h(`h2.title.${alert.severity}`, outcome(alert)),
      alert.ended == null
        ? [h("span.firing", "firing"), h("span.quiet", `since ${moment(alert.onset)}`)]
        : [h("span.firing.over", "ended"), h("span.quiet", `${moment(alert.onset)} to ${moment(alert.ended)}`)],
      others.length > 0 && h("nav.tabs.aside", h("span", "Other alerts:"), others.map(other)),
    ),
    h("p.sentence", alert.verdict?.summary ?? why),
    alert.verdict && alert.summary && h("p.quiet", `When it fired: ${alert.summary}`),
  );

  const evidence = focus.verdict?.record.evidence ?? {};
  showRecovered(evidence);
  showChecks(evidence);
  byId("proof").hidden = !focus.alert && !focus.verdict;
  if (!byId("proof").hidden) showProof(focus, key);
}

function showRecovered(evidence) {
  const finding = ([name, value]) => {
    const [label, unit, scale = 1] = FINDINGS[name] ?? [sentenceCase(name), ""];
    const words = (value) => (typeof value === "number" ? brief(value * scale) : String(value));
    return [label, `${[value].flat().map(words).join(" to ")} ${unit}`];
  };
  const change = ({ channel, aspect, expected, observed }) => [`${channel}, ${aspect}`, `${full(expected)} to ${full(observed)}`];
  const isBrief = ([, value]) => value != null && [value].flat(2).length <= 2;
  const findings = [
    ...Object.entries(evidence.recovered ?? {}).filter(isBrief).map(finding),
    ...(evidence.changes ?? []).map(change),
  ];
  fill(byId("findings"), findings.length > 0 && [h("h3", evidence.changes ? "What changed" : "Recovered by physics"), facts(findings)]);
  byId("recovered").hidden = !findings.length && !evidence.forcing;
  byId("forcing").hidden = !evidence.forcing;
  if (!evidence.forcing) return;

  const name = Object.keys(FORCINGS).find((name) => name === chosen().get("forcing")) ?? "wind_stress_pa";
  const [from, step] = [Date.parse(evidence.forcing.from) * 1000, evidence.forcing.step_hours * 3600e6];
  forcing.show({
    title: "Recovered forcing",
    unit: FORCINGS[name].unit,
    choices: tabs("forcing", Object.entries(FORCINGS).map(([name, { label }]) => [name, label]), name),
    lines: [{ label: FORCINGS[name].label, tone: "physical" }],
    rows: evidence.forcing[name].map((value, index) => [from + index * step, value]),
  });
}

function showChecks({ checks = [], rivals = [], faults = [], symptoms = [], neighbours = [] }) {
  const item = (passes, label, figures, title) =>
    h("li", { title }, h(`span.mark.${passes ? "normal" : "sensor_fault"}`, passes ? "pass" : "fail"), h("span", label), h("span.quiet", figures));
  const named = Array.isArray(checks) ? checks : Object.entries(checks).map(([name, check]) => ({ name, ...check }));
  const proven = rivals.filter(({ strength, needed }) => strength >= needed);
  const items = [
    ...proven.map(({ fault, strength, needed }) => item(false, `${sentenceCase(fault)} test`, `${brief(strength)} ≥ ${brief(needed)}`)),
    ...faults.map(({ fault, channel }) => item(false, `${sentenceCase(fault)} test`, channel)),
    ...symptoms.map((claim) => item(false, claim)),
    ...named.toSorted((a, b) => a.pass - b.pass).map(({ name, pass, value, limit, measure }) =>
      item(pass, CHECKS[name] ?? sentenceCase(name), limit > 0 && `${brief(value)} ${pass ? "≤" : ">"} ${brief(limit)}`, measure),
    ),
    ...neighbours
      .filter(({ stance }) => ["shares", "calm"].includes(stance))
      .map(({ stream, stance }) => item(stance === "shares", "A neighbour saw it too", stream)),
  ];
  byId("checks").hidden = !items.length;
  fill(byId("checks"), h("h3", "Checks"), h("ul", items));
}

function showProof({ alert, verdict }, key) {
  const { id, input, model, attested } = (verdict ?? alert).record;
  const hash = (hex) => h("code", { title: hex }, hex);
  const isSigned = [alert, verdict].every((it) => !it || it.is_signed);
  fill(
    byId("proof"),
    h("h3", "Proof"),
    facts([
      isSigned ? ["Signature", "✓ this engine’s, checked", "normal"] : ["Signature", "× not this engine’s key", "sensor_fault"],
      input && ["Based on", plural(input.size, attested ? "signed message" : "unsigned message")],
      input && ["Merkle root", hash(input.root)],
      ["Model", hash(model)],
    ]),
    h("code.command", { title: "Checks it against the readings. Click to select." }, `driftline audit --record ${id} --engine-key ${key}`),
  );
}
