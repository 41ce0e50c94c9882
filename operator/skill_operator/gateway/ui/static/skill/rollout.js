// Shows a skill's revisions, and its canary against stable.

import { badge, card, cause, h, quiet, slot, table } from "../dom.js";
import { plot } from "./plot.js";

const KEPT_POINTS = 600;
const TRACKS = ["stable", "canary"];
/** A canary looks bad once it fails this many percent more of its calls than stable. */
const WORSE_BY = 10;

const failed = ({ calls, failures }) => (calls ? (100 * failures) / calls : null);
const figure = (value, unit) => (value == null ? "–" : `${Number(value.toFixed(1))}${unit}`);

/** A sentence if the running canary looks bad. It comes long before the analysis can be sure. */
export function canaryTrouble({ analysis }) {
  if (!analysis) return null;
  const { canary, stable } = analysis;
  const isBad = failed(canary) >= 50 || failed(canary) - failed(stable) >= WORSE_BY;
  return isBad ? `The canary has failed ${canary.failures} of ${canary.calls} calls, `
    + `against ${stable.failures} of ${stable.calls} on stable.` : null;
}

function split(traffic) {
  return h("div", { class: "split" }, traffic.filter(({ track }) => TRACKS.includes(track)).map(({ track, percent }) => {
    const part = h("span", { class: `badge ${track}` }, `${track} ${percent}%`);
    part.style.flexGrow = percent;
    return part;
  }));
}

function state({ track, percent, hold, was_stable, latest }) {
  if (track) return badge(`${track} ${percent}%`, track);
  if (hold) return badge(hold.reason, "bad");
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
    table(["Track", "Calls", "Failed", "p50", "p90"], TRACKS.map((name) => {
      const [track, isBad] = [now[name], name === "canary" && canaryTrouble({ analysis: now })];
      return [badge(name, name), track.calls, h("span", { class: isBad && "error" }, figure(failed(track), "%")),
        figure(track.p50_ms, " ms"), figure(track.p90_ms, " ms")];
    })),
    plot("Failed calls, %", points, lines(failed)),
    plot("Latency, ms: p50, and p90 dashed", points,
      [...lines((track) => track.p50_ms), ...lines((track) => track.p90_ms, "dashed")]),
  ];
}

function key(field) {
  if (field === "caller") return "Each caller stays on one track.";
  const [kind, name] = field.startsWith("header:") ? ["header", field.slice(7)] : ["input", field];
  return [`Its key is the ${kind} `, h("code", {}, name), ". A call without one goes to stable."];
}

function running(health, points) {
  const { verdict, message } = health.analysis;
  const look = canaryTrouble(health) || verdict === "abort" ? badge("Failing", "bad")
    : verdict === "pass" ? badge("No worse than stable", "good") : badge("Too early to tell", "canary");
  return [
    h("p", {}, look), message && quiet(`The analysis says: ${message}.`), split(health.traffic),
    health.hash_field && h("p", {}, key(health.hash_field)), comparison(points),
  ];
}

/** The last verdict is out of date by now, so what became of the revision takes its place. */
function ended(revision, points) {
  const how = revision?.hold ? [h("p", {}, badge(revision.hold.reason, "bad")), cause(revision.hold.message)]
    : h("p", {}, revision?.track === "stable" ? badge("Promoted", "good") : badge("Withdrawn"));
  return [how, quiet("This canary has ended. These are the last figures that the page saw."), comparison(points)];
}

export function rollout() {
  const [canary, revisions] = [slot(), slot()];
  let points = [];

  function update(health, kept) {
    const { analysis, traffic } = health;
    const revision = traffic.find(({ track }) => track === "canary")?.revision;
    const isRunning = Boolean(analysis && revision);
    if (isRunning) {
      points = points.filter((point) => point.revision === revision).slice(1 - KEPT_POINTS);
      points.push({ ...analysis, revision, time: Date.now() });
    }
    const last = points.at(-1);
    const entry = kept.find((each) => each.revision === last?.revision);
    canary.draw([last, isRunning, entry], () => last && card("Canary", isRunning ? running(health, points) : ended(entry, points)));
    revisions.draw(kept, () => card("Revisions", kept.length > 0 && table(["Revision", "Version", "State"],
      kept.map((each) => [[h("code", {}, each.revision), quiet(each.hold?.message)], each.version, state(each)]))));
  }

  return { canary, revisions, update };
}
