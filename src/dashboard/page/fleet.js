// The fleet: its counts by severity, the list of streams, and the latest alerts.

import { FIRST_PAGE, byId, chosen, fill, h, link, linkToStream } from "./dom.js";
import { SEVERITIES, ago, count, moment, outcome, sign } from "./words.js";

export function showFleet(view) {
  const only = chosen().get("only");
  const tab = (name) =>
    h("a", { href: link({ only: name, ...FIRST_PAGE }), "aria-current": name === only }, name ?? "All pipelines");
  fill(byId("pipelines"), view.pipelines.length > 1 && [null, ...view.pipelines].map(tab));
  fill(byId("tiles"), Object.keys(SEVERITIES).map((severity, index) => tile(view, severity, view.census.counts[index])));
  fill(byId("fleet-alerts"), view.fleet_alerts.slice(0, 3).map(fleetAlert));
  showRows(view);
  const none = h("li.empty", view.notice ? "None has been read." : "No alert has fired lately.");
  fill(byId("latest"), view.latest.length ? view.latest.map((alert) => latest(alert, view.now)) : none);
}

function tile(view, severity, streams) {
  const { name, means } = SEVERITIES[severity];
  const isChosen = chosen().get("severity") === severity;
  // Only the workers know of streams that have no alert.
  const isUnknown = view.trouble && (!streams || ["normal", "unwatched"].includes(severity));
  return h(
    `a.tile.${severity}.${streams && !isUnknown ? "some" : "none"}${streams >= 1000 ? ".long" : ""}`,
    { href: link({ severity: isChosen ? null : severity, ...FIRST_PAGE }), "aria-current": isChosen },
    sign(severity),
    h("span.label", h("b", name), h("span", means)),
    h("strong", isUnknown ? "–" : count(streams)),
  );
}

const fleetAlert = (alert) =>
  h(
    "a.banner.unexplained",
    { href: linkToStream(alert, alert.id) },
    h("b", `Fleet alert in ${alert.pipeline}`),
    `${alert.summary} Since ${moment(alert.onset)}.`,
  );

function showRows({ census: { rows, earlier, onward, counts }, focus, now, trouble }) {
  const row = ({ place, time, note }) => {
    const isShown = place.stream === focus?.stream && place.pipeline === focus.pipeline;
    const isCalm = place.severity === "normal";
    const when = time != null && (isCalm ? `heard ${ago(time, now)}` : ago(time, now));
    const detail = !isCalm && h("p", { title: note }, h(`b.${place.severity}`, SEVERITIES[place.severity].name), " ", note);
    return h("li", h("a", { href: linkToStream(place), "aria-current": isShown }, heading(place, when), detail));
  };
  const hasAny = counts.some(Boolean);
  const none = trouble ? "Streams are listed once the engine is live." : hasAny ? "No stream matches." : "No readings yet.";
  fill(byId("rows"), rows.length ? rows.map(row) : h("li.empty", none));

  const last = rows.at(-1)?.place;
  const next = last && link({ after_severity: last.severity, after_stream: last.stream, after_pipeline: last.pipeline });
  fill(
    byId("pager"),
    h("span", rows.length > 0 && `${count(earlier + 1)} to ${count(earlier + rows.length)} of ${count(earlier + onward)}`),
    chosen().has("after_stream") && h("a", { href: link(FIRST_PAGE) }, "First"),
    onward > rows.length && next && h("a", { href: next }, "Next"),
  );
}

const heading = ({ severity, stream, pipeline }, when) =>
  h("div.line", sign(severity), h("bdi.name", { title: stream }, stream), h("span.tag", pipeline), h("time", when));

function latest(alert, now) {
  const state = alert.ended == null ? h("span.firing", "firing") : "· ended";
  const detail = h("p", h(`b.${alert.severity}`, outcome(alert)), " ", state);
  return h(alert.ended == null ? "li" : "li.past", h("a", { href: linkToStream(alert, alert.id) }, heading(alert, ago(alert.published, now)), detail));
}
