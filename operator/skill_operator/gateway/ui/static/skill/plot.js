// A line chart over time, in SVG.

import { h, svg } from "../dom.js";

const [WIDTH, HEIGHT] = [460, 112];
const [LEFT, RIGHT, TOP, BOTTOM] = [38, WIDTH - 6, 8, HEIGHT - 20];
const SHORTEST_MS = 10_000;

/** The least round number that is no smaller than `value`. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

/** `points` give each value's time and window. Figures start over in a new window; so do lines. */
export function plot(title, points, lines) {
  const end = points.at(-1).time;
  const span = Math.max(end - points[0].time, SHORTEST_MS);
  const top = ceiling(Math.max(1, ...lines.flatMap((line) => line.values)));
  const x = (at) => RIGHT - ((end - points[at].time) / span) * (RIGHT - LEFT);
  const y = (value) => BOTTOM - (value / top) * (BOTTOM - TOP);
  const label = (left, down, anchor, text) => svg("text", { x: left, y: down, "text-anchor": anchor }, text);

  const path = (values) => values.map((value, at) => {
    if (value == null) return "";
    const joined = values[at - 1] != null && points[at - 1].window === points[at].window;
    return `${joined ? "L" : "M"}${x(at)} ${y(value)}h0`;
  }).join("");

  return h("figure", {}, h("figcaption", {}, title),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
      [0, top / 2, top].map((value) => [
        svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${RIGHT}` }),
        label(LEFT - 6, y(value) + 4, "end", value),
      ]),
      label(LEFT, HEIGHT - 4, "start", `${Math.round(span / 1000)} s ago`),
      label(RIGHT, HEIGHT - 4, "end", new Date(end).toLocaleTimeString()),
      lines.map(({ style, values }) => svg("path", { class: `line ${style}`, d: path(values) }))));
}
