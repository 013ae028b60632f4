// A captioned time chart on uPlot.

import { fill, h } from "./dom.js";
import { full, moment } from "./words.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

/** The least seconds between ticks, and their label. */
const TICKS = [
  [365 * 86400, "{YYYY}"],
  [28 * 86400, "{MMM} {YYYY}"],
  [86400, "{D} {MMM}"],
  [60, "{HH}:{mm}"],
  [1, "{HH}:{mm}:{ss}"],
  [0.001, "{mm}:{ss}.{fff}"],
];
/** A line is not drawn across a gap this many times the usual. */
const GAP = 20;

/** From rows that begin with a time in microseconds to uPlot's columns. */
function columns(rows) {
  const steps = rows.slice(1).map((row, index) => row[0] - rows[index][0]);
  const usual = steps.filter((step) => step > 0).sort((a, b) => a - b).at(steps.length / 2) ?? Infinity;
  const broken = rows.flatMap((row, index) => (steps[index] > GAP * usual ? [row, [row[0] + 1]] : [row]));
  return rows[0].map((_, column) => broken.map((row) => (column ? (row[column] ?? null) : row[0] / 1e6)));
}

export class Chart {
  #caption = h("figcaption");
  #frame = h("div.frame", { role: "img" });
  #empty = h("p.empty");
  #plot;
  #shape;
  #bands = [];

  constructor(figure) {
    figure.append(this.#caption, this.#frame, this.#empty);
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.#frame);
  }

  /**
   * `lines` has a `label`, a `tone` and perhaps `dashed` for each column of `rows` after the time. `bands` shade spans,
   * each with a `label`, a `tone`, `from` and `to`. `empty` is shown when there is nothing to draw.
   */
  show({ title, unit, choices, lines = [], rows = [], bands = [], fromZero = false, empty }) {
    const isEmpty = rows.length < 2;
    this.#bands = isEmpty ? [] : bands.filter(({ from, to }) => from <= rows.at(-1)[0] && to >= rows[0][0]);
    const keys = [
      isEmpty ? [] : lines.map(({ label, tone, dashed }) => h(`span.key.${tone}.${dashed ? "dashed" : "solid"}`, label)),
      [...new Map(this.#bands.map(({ label, tone }) => [label, h(`span.key.band.${tone}`, label)])).values()],
    ];
    fill(this.#caption, h("h3", title, unit && !isEmpty && h("span.quiet", ` ${unit}`)), h("span.keys", keys), choices);
    [this.#frame.hidden, this.#empty.hidden, this.#empty.textContent] = [isEmpty, !isEmpty, empty];
    if (isEmpty) return;

    this.#frame.ariaLabel = `${title}: ${rows.length} points from ${moment(rows[0][0])} to ${moment(rows.at(-1)[0])}`;
    const shape = JSON.stringify([lines, fromZero, rem()]);
    if (shape === this.#shape) return this.#plot.setData(columns(rows));
    this.#plot?.destroy();
    [this.#shape, this.#plot] = [shape, new uPlot(this.#options(lines, fromZero), columns(rows), this.#frame)];
  }

  #size() {
    return { width: Math.max(this.#frame.clientWidth, 100), height: Math.max(this.#frame.clientHeight, 60) };
  }

  #options(lines, fromZero) {
    const font = `${0.8 * rem()}px Inter, sans-serif`;
    const axis = { stroke: colour("quiet"), font, grid: { stroke: colour("grid"), width: 1 }, ticks: { show: false } };
    const line = ({ label, tone, dashed }) => ({
      label,
      stroke: colour(tone),
      width: dashed ? 1.5 : 2,
      dash: dashed ? [6, 4] : [],
      points: { show: false },
      value: (_, value) => (value == null ? "none" : full(value)),
    });
    const widthOf = (_, labels) => rem() * Math.max(2.6, 0.8 + 0.5 * Math.max(0, ...(labels ?? []).map((it) => it.length)));
    return {
      ...this.#size(),
      padding: [0.5 * rem(), 1.2 * rem(), 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      cursor: { y: false, drag: { x: false } },
      scales: { y: fromZero ? { range: (_, least, most) => [0, 1.1 * most || 1] } : {} },
      axes: [
        { ...axis, values: TICKS, size: 1.7 * rem(), gap: 0.5 * rem(), space: 5.5 * rem() },
        { ...axis, values: (_, ticks) => ticks.map(full), size: widthOf, space: 1.25 * rem() },
      ],
      series: [{ label: "UTC", value: "{D} {MMM} {YYYY}, {HH}:{mm}:{ss}" }, ...lines.map(line)],
      hooks: { drawClear: [(plot) => this.#shade(plot)] },
    };
  }

  #shade(plot) {
    const { left, top, width, height } = plot.bbox;
    const place = (time) => Math.min(Math.max(plot.valToPos(time / 1e6, "x", true), left), left + width);
    plot.ctx.save();
    for (const { from, to, tone } of this.#bands) {
      plot.ctx.fillStyle = `${colour(tone)}2b`;
      plot.ctx.fillRect(place(from), top, Math.max(place(to) - place(from), 3), height);
    }
    plot.ctx.restore();
  }
}
