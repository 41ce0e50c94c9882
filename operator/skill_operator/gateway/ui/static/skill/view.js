// Shows one skill, and follows it: a new revision, a fault or its repair needs no reload.

import { badge, cause, disclosure, h, problem, slot } from "../dom.js";
import * as api from "../gateway/api.js";
import { tryIt } from "../run/try.js";
import { count } from "../text/numbers.js";
import { contract } from "./contract.js";
import { documents } from "./documents.js";
import { canaryTrouble, rollout } from "./rollout.js";
import { standing } from "./standing.js";
import { trust } from "./trust.js";

// Polls count towards the caller's rate limit, so they are brisk only while something changes.
const [BRISK_MS, CALM_MS] = [1000, 3000];
/** The skills that it uses can change too, and with them what it may reach. */
const REREAD_MS = 30_000;

const MISSING = { message: "There is no skill of this name that you may use.", hint: "Search for it in the list." };

function notices(health) {
  const [state, trouble, { warnings }] = [standing(health), canaryTrouble(health), health];
  return [
    state && h("div", { class: state.tone === "bad" ? "problem" : "notice", role: "alert" },
      h("strong", {}, state.sentence), cause(health.message)),
    trouble && h("p", { class: "problem", role: "alert" }, trouble),
    warnings.length > 0 && h("div", { class: "notice" }, disclosure(count(warnings.length, "warning"),
      () => h("ul", {}, warnings.map((warning) => h("li", {}, warning))), warnings.length <= 2)),
  ];
}

/** Runs `redraw`, and puts the keyboard back in the field that it was in. */
function keepingFocus(within, redraw) {
  const before = within.contains(document.activeElement) && document.activeElement;
  redraw();
  if (!before || before.isConnected) return;
  const after = [...within.querySelectorAll("[data-path]")].find(({ dataset }) => dataset.path === before.dataset.path);
  after?.focus();
  after?.setSelectionRange?.(before.selectionStart, before.selectionEnd);
}

export function skillView(name, signal) {
  const [badges, about, fault, status, bench, texts, reach, terms] = Array.from({ length: 8 }, () => slot());
  const { canary, revisions, update } = rollout();
  let form = new AbortController();
  let described = { at: 0 };
  badges.className = "row";
  signal.addEventListener("abort", () => form.abort());

  function draw(skill, trusted) {
    badges.draw(skill, () => skill && [skill.version && badge(skill.version, "stable"),
      skill.confirm && badge("asks first", "canary"), skill.tags.map((tag) => badge(`#${tag}`))]);
    about.draw(skill?.description, () => skill && h("p", {}, skill.description));
    // A revision that changes only the code leaves the form as it is.
    const callable = skill && { ...skill, revision: null, version: null, description: null, instructions: null, files: null, tags: null };
    keepingFocus(bench, () => bench.draw(callable, () => {
      form.abort();
      form = new AbortController();
      return skill?.input_schema && tryIt(skill, form.signal);
    }));
    texts.draw([skill?.instructions, skill?.files, skill?.shape], () => skill && documents(skill));
    terms.draw(callable, () => skill && contract(skill));
    reach.draw([trusted, skill?.shape, skill?.workspace], () => trusted && trust(trusted, skill));
  }

  async function describe(health) {
    const routed = JSON.stringify([health.serving, health.traffic.map((share) => share.revision)]);
    if (routed === described.routed && Date.now() - described.at < REREAD_MS) return;
    try {
      const [skill, trusted] = await Promise.all([api.describe(name), api.trust(name)]);
      if (signal.aborted) return;
      draw(skill, trusted);
      // Another gateway may have answered, which has not yet seen the swap.
      if (routed.includes(`"${skill.revision}"`)) described = { routed, at: Date.now() };
    } catch (failure) {
      if (health.serving || !["disabled", "unavailable"].includes(failure.kind)) throw failure;
      draw(null, null);
      described = { routed, at: Date.now() };
    }
  }

  async function look() {
    const [health, kept] = await Promise.all([api.health(name), api.revisions(name)]);
    await describe(health);
    status.draw([standing(health) && health.message, standing(health), canaryTrouble(health), health.warnings],
      () => notices(health));
    update(health, kept);
    fault.draw(null, () => null);
    return Boolean(health.analysis) || !(health.ready || health.stalled);
  }

  async function follow() {
    if (signal.aborted) return;
    const isNew = !described.at;
    const changing = (isNew || !document.hidden) && await look().catch((failure) => fault.draw(failure, () => problem(failure.kind === "not_found" ? MISSING : failure)));
    setTimeout(follow, changing ? BRISK_MS : CALM_MS);
  }

  follow();
  return [
    h("header", {}, h("div", { class: "row" }, h("h1", { tabindex: -1 }, name), badges), about, fault, status),
    h("div", { class: "columns" }, h("div", {}, bench, texts), h("div", {}, canary, reach, terms, revisions)),
  ];
}
