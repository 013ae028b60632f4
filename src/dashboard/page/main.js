// Asks the engine for a view every two seconds, and whenever the viewer chooses something.

import { showAlert } from "./alert.js";
import { FIRST_PAGE, byId, chosen, fill, h, link } from "./dom.js";
import { showFleet } from "./fleet.js";
import { showSide } from "./side.js";
import { showStream } from "./stream.js";
import { clock, moment } from "./words.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;
const TYPING_MS = 200;
/** How long a wall stays on each stream that has an alert firing. */
const TURN_MS = 15000;

let view;
let followed;
let timer;
let request;

/** The stream to show while the viewer has chosen none. */
function follow({ census, latest }) {
  const places = census.rows.map((row) => row.place);
  const firing = places.filter(({ severity }) => !["normal", "unwatched"].includes(severity));
  const at = firing.findIndex(({ pipeline, stream }) => pipeline === followed?.pipeline && stream === followed.stream);
  if (at >= 0 && Date.now() - followed.since < TURN_MS) return followed;
  const isListed = (alert) => places.some(({ pipeline, stream }) => pipeline === alert.pipeline && stream === alert.stream);
  const next = firing[(at + 1) % firing.length] ?? latest.find(isListed) ?? places[0];
  return next && { pipeline: next.pipeline, stream: next.stream, since: Date.now() };
}

async function ask(signal) {
  const query = chosen();
  ["plot", "score", "forcing"].forEach((name) => query.delete(name));
  if (!query.has("stream") && followed) ["pipeline", "stream"].forEach((name) => query.set(name, followed[name]));
  const response = await fetch(`dashboard/view?${query}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
  if (!response.ok) throw new Error(`It answered: ${(await response.text()).slice(0, 200).trim()}.`, { cause: "refused" });
  return response.json();
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  if (document.hidden) return;
  const { signal } = (request = new AbortController());
  const earlier = view;
  try {
    view = await ask(signal);
    const next = follow(view);
    const hasMoved = next?.stream !== followed?.stream || next?.pipeline !== followed?.pipeline;
    followed = next;
    if (hasMoved && !chosen().has("stream")) view = await ask(signal);
  } catch (error) {
    if (signal.aborted) return;
    const since = view ? `What you see is from ${moment(view.now)} UTC, and may no longer be true. ` : "";
    showState("sensor_fault", "Unreachable", "The engine cannot be reached.", since, error.cause === "refused" ? error.message : "Trying again.");
    document.body.classList.add("stale");
    timer = setTimeout(refresh, REFRESH_MS);
    return;
  }
  timer = setTimeout(refresh, REFRESH_MS);
  if (earlier && earlier.version !== view.version) location.reload();
  else show();
}

function showState(tone, word, headline, ...explanation) {
  byId("state").className = tone;
  fill(byId("state"), word);
  fill(byId("trouble"), headline && h(`p.banner.${tone}`, h("b", headline), explanation));
  document.title = `${word} · driftline`;
}

function show() {
  if (view.standing_by) {
    const explanation = "Another engine is doing the work. Its alerts show here, and its own dashboard has the streams.";
    showState("unexplained", "Standing by", "This engine is standing by.", explanation);
  } else if (view.trouble) {
    showState("sensor_fault", "Not ready", "Not ready:", `${view.trouble}.`);
  } else {
    showState("normal", "Live", view.notice && "Verdicts may be missing.", view.notice);
  }
  document.body.classList.remove("stale");
  document.querySelector("main").hidden = false;
  fill(byId("clock"), clock(view.now));
  draw();
}

/** Every link holds the other choices too, so a new choice cannot wait for the next view. */
function draw() {
  if (view) [showFleet, showStream, showAlert, showSide].forEach((part) => part(view));
}

function obeyAddress() {
  byId("search").value = chosen().get("search") ?? "";
  draw();
  refresh();
}

let typing;
byId("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", link({ search: target.value, ...FIRST_PAGE }));
  draw();
  clearTimeout(typing);
  typing = setTimeout(refresh, TYPING_MS);
});
addEventListener("hashchange", obeyAddress);
document.addEventListener("visibilitychange", refresh);
// Charts are drawn on canvases, which do not wait for a font.
document.fonts.load("1em Inter").finally(obeyAddress);
