// Shows an attempt's progress events as a bar and in words.

import { disclosure, fill, h } from "../dom.js";
import { labelOf, plain } from "../form/schema.js";
import { typeOf } from "../text/json.js";

const PHASES = { Pending: "Starting…", Queued: "Waiting for its turn…", Starting: "Starting…", Cancelling: "Cancelling…" };
const AT_WORK = ["running", "undoing"];

function share({ progress, total, percent } = {}) {
  if (typeof progress === "number" && total > 0) return progress / total;
  return typeof percent === "number" ? percent / 100 : null;
}

function sentence({ event, data }) {
  if (typeOf(data) !== "object") return [labelOf(event), data !== null && plain(data)].filter(Boolean).join(": ").slice(0, 300);
  const { progress, total, ...rest } = data;
  const counted = share(data) !== null && total > 0;
  const facts = Object.entries(counted ? rest : data)
    .map(([key, value]) => (key === "message" ? plain(value) : `${key.replaceAll("_", " ")} ${plain(value)}`));
  if (counted) facts.unshift(`${progress.toLocaleString()} of ${total.toLocaleString()}`);
  return [labelOf(event), facts.join(", ")].filter(Boolean).join(": ").slice(0, 300);
}

/** How much is done, from 0 to 1, or null if the skill does not say. */
function done({ events, steps }, skill) {
  if (!skill.steps.length) return events.map(({ data }) => share(data ?? {})).findLast((each) => each !== null) ?? null;
  const shares = Object.values(steps).map((step) => (AT_WORK.includes(step.state) ? share(step) ?? 0 : 1));
  return shares.reduce((sum, each) => sum + each, 0) / skill.steps.length;
}

/** Its elements stay while they change, so a click on Cancel is never lost to a redraw. */
export function progressView(skill, onCancel) {
  const [bar, words] = [h("progress", { "aria-label": "Progress" }), h("span", { class: "quiet" })];
  const cancel = h("button", { type: "button", onclick: onCancel });
  const [trouble, log] = [h("p", { class: "notice" }), h("div")];
  const element = h("div", { class: "progress" }, h("div", { class: "item" }, h("div", {}, words, bar), cancel), trouble, log);

  element.draw = (state) => {
    const isRunning = state?.status === "running";
    const part = state && done(state, skill);
    element.hidden = !state || (!isRunning && (!state.events.length || state.outdated || skill.steps.length > 0));
    if (element.hidden) return;
    const last = !skill.steps.length && state.events.at(-1);
    const phase = isRunning && (PHASES[state.phase] ? [PHASES[state.phase], " ", state.waitsFor] : !last && "Running…");
    fill(words, phase || (last && sentence(last)));
    if (part === null) bar.removeAttribute("value");
    else bar.value = state.status === "done" ? 1 : part;
    bar.hidden = !isRunning && part === null;
    bar.classList.toggle("bad", state.status === "failed");
    cancel.hidden = !isRunning || !(state.run || state.direct);
    const label = state.run ? "Cancel" : "Stop waiting";
    if (cancel.textContent !== label) cancel.textContent = label;
    fill(trouble, state.trouble);
    fill(log, !isRunning && state.events.length > 1 && disclosure("Its last reports",
      () => h("ul", { class: "quiet" }, state.events.map((event) => h("li", {}, sentence(event))))));
  };
  return element;
}
