// Numbers, times and the engine's terms, in plain words. Times come as microseconds or as RFC 3339, and are shown in UTC.

import { h } from "./dom.js";

/** In the server's order. Each has a sign of its own, so that colour is never the only signal. */
export const SEVERITIES = {
  sensor_fault: { name: "Sensor fault", sign: "×", means: "The readings are wrong" },
  physical: { name: "Real event", sign: "≈", means: "Physics explains it" },
  unexplained: { name: "Unexplained", sign: "?", means: "Unusual, cause unknown" },
  silent: { name: "Silent", sign: "–", means: "Stopped reporting" },
  unwatched: { name: "Not watched", sign: "II", means: "Muted or quarantined" },
  normal: { name: "Normal", sign: "✓", means: "No alert firing" },
};

export const sign = (severity) =>
  h(`span.sign.${severity}`, { role: "img", "aria-label": SEVERITIES[severity].name }, SEVERITIES[severity].sign);

export const sentenceCase = (term) => term.charAt(0).toUpperCase() + term.slice(1).replaceAll("_", " ");

/** For an alert's brief. */
export function outcome({ severity, kind, verdict, published }) {
  if (kind === "fleet") return "Many streams at once";
  if (severity === "unexplained" && !verdict) return published ? "No verdict yet" : "No verdict on record";
  return SEVERITIES[severity].name + (verdict?.fault ? `: ${verdict.fault}` : "");
}

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const FULL = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

export const count = (value) => WHOLE.format(Math.round(value) || 0);
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const brief = (value) => (Math.abs(value) >= 1000 ? count(value) : BRIEF.format(value || 0));
export const full = (value) => (Math.abs(value) >= 1e9 ? value.toExponential(3) : FULL.format(value || 0));

export function span(seconds) {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(seconds / size)} ${unit}`;
}

export const ago = (time, now) => (now - time < 2e6 ? "just now" : `${span(Math.round((now - time) / 1e6))} ago`);

const asDate = (time) => new Date(typeof time === "string" ? time : time / 1000);
const DATE = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", dateStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", timeStyle: "medium" });

export const clock = (time) => `${CLOCK.format(asDate(time))} UTC`;
export const moment = (time) => `${DATE.format(asDate(time))}, ${CLOCK.format(asDate(time)).slice(0, 5)}`;
