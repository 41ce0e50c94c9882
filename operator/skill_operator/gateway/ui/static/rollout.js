// Follows a skill's health: its traffic, its revisions, and a running canary against stable.

import * as api from "./api.js";
import { badge, card, fill, h, problem, table } from "./dom.js";
import { plot } from "./plot.js";

const POLL_MS = 1000;
const KEPT_POINTS = 600;
const TRACKS = ["stable", "canary"];

const failed = ({ calls, failures }) => (calls ? (100 * failures) / calls : null);
const figure = (value, unit) => (value == null ? "–" : `${Number(value.toFixed(1))}${unit}`);

function split(traffic) {
  return h("div", { class: "split" }, traffic.map(({ track, percent }) => {
    const part = h("span", { class: `badge ${track}` }, `${track} ${percent}%`);
    part.style.flexGrow = percent;
    return part;
  }));
}

function standing({ track, percent, hold, was_stable, latest }) {
  if (track) return badge(`${track} ${percent}%`, track);
  if (hold) return [badge(hold.reason, "bad"), h("p", { class: "quiet prose" }, hold.message)];
  if (was_stable) return badge("was stable");
  return badge(latest ? "not serving" : "replaced");
}

function comparison(points) {
  const now = points.at(-1);
  const lines = (value, style = "") => TRACKS.map((track) => ({
    style: `${track} ${style}`,
    values: points.map((point) => value(point[track])),
  }));
  return [
    h("div", { class: "plots" },
      plot("Failed calls, %", points, lines(failed)),
      plot("Latency, ms: p50, and p90 dashed", points,
        [...lines((track) => track.p50_ms), ...lines((track) => track.p90_ms, "dashed")])),
    table(["Track", "Calls", "Failed", "p50", "p90"], TRACKS.map((name) => {
      const track = now[name];
      return [badge(name, name), track.calls, figure(failed(track), "%"),
        figure(track.p50_ms, " ms"), figure(track.p90_ms, " ms")];
    })),
    h("p", { class: "quiet" }, now.message),
  ];
}

export function rollout(name, signal, onTraffic = () => {}) {
  const [state, canary, kept] = [h("div"), h("div"), h("div")];
  const drawn = new Map();
  let points = [];

  // Redrawing what has not changed would drop the reader's selection.
  function draw(element, data, view) {
    const text = JSON.stringify(data);
    if (drawn.get(element) !== text) fill(element, view());
    drawn.set(element, text);
  }

  async function look() {
    const [health, revisions] = await Promise.all([api.health(name), api.revisions(name)]);
    const { analysis, traffic, ready, reason, message } = health;
    onTraffic(traffic);
    draw(state, [traffic, ready, reason, message], () => [
      h("p", { class: "prose" }, badge(reason, ready ? "good" : "canary"), " ", message),
      split(traffic),
    ]);
    if (analysis) {
      const revision = traffic.at(-1)?.revision;
      points = points.filter((point) => point.revision === revision).slice(1 - KEPT_POINTS);
      points.push({ ...analysis, revision, time: Date.now() });
    }
    const ended = points.length ? "This canary has ended." : "No canary is running.";
    draw(canary, [points.at(-1), !analysis], () =>
      [points.length > 0 && comparison(points), !analysis && h("p", { class: "quiet" }, ended)]);
    draw(kept, revisions, () => table(["Revision", "Version", "State"],
      revisions.map((each) => [h("code", {}, each.revision), each.version, standing(each)])));
  }

  async function follow() {
    if (signal.aborted) return;
    if (!document.hidden) await look().catch((failure) => draw(state, failure, () => problem(failure)));
    // Polls count towards the caller's rate limit, so they are brisk only during a canary.
    setTimeout(follow, points.length ? POLL_MS : 3 * POLL_MS);
  }

  follow();
  return h("div", {}, card("Rollout", state, canary), card("Revisions", kept));
}
