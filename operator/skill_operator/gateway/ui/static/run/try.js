// Joins a skill's form, the person's files and the attempt, and keeps the draft of the input.

import { ask, button, card, fill, h, quiet, slot } from "../dom.js";
import { fileList } from "../files/list.js";
import { inputForm } from "../form/form.js";
import { commandProblems, formSchema, nameFile, takeScriptFromLine } from "../form/script.js";
import { attemptAt } from "./attempt.js";
import { graph } from "./graph.js";
import { keep, recall } from "./kept.js";
import { fieldProblems, outcome } from "./outcome.js";
import { progressView } from "./progress.js";
import { values } from "./values.js";

/** A direct call needs no Job, and may give more, so it may succeed where these stopped a run. */
const RUN_FAULTS = ["output_too_large", "quota_exceeded", "cannot_start"];
/** It also has the drafts that are too large for sessionStorage. */
const drafts = new Map();

export function tryIt(skill, signal) {
  const attempt = attemptAt(skill.name);
  const draftKey = `draft:${skill.name}`;
  const [fields, unkept, steps] = [h("div"), h("p", { class: "quiet" }), slot({ class: "scrolls graph" })];
  const progress = progressView(skill, () => attempt.cancel());
  const result = slot({ class: "outcome", role: "status" });
  const report = h("div", { class: "report" }, steps, progress, result);
  const run = h("button", { class: "primary" }, "Run");
  const asJson = h("input", { type: "checkbox", onchange: switchEditor });
  const element = h("form", { onsubmit, onkeydown });
  const draft = drafts.get(draftKey) ?? recall(draftKey);
  let named = draft?.named;
  let form;
  let frame;
  let isAwaited = attempt.isUnderWay;

  function edit(input) {
    form = inputForm(formSchema(skill, input), input, asJson.checked);
    fill(fields, form.element);
    saveDraft();
  }

  function saveDraft() {
    drafts.set(draftKey, { input: form.read().input, asJson: asJson.checked, named });
    fill(unkept, !keep(draftKey, drafts.get(draftKey)) && "This input is too large to keep if the page is loaded again.");
  }

  function startOver(input) {
    edit(input);
    attempt.clear();
  }

  function blame(problems, focus = true) {
    form.blame(problems);
    const first = focus && fields.querySelector("[aria-invalid]");
    if (!first) return;
    first.focus({ preventScroll: true });
    first.closest(".field").scrollIntoView({ block: "nearest" });
  }

  function switchEditor() {
    const { input, problems } = form.read();
    if (!problems.length) return edit(input);
    asJson.checked = !asJson.checked;
    blame(problems);
  }

  function start(direct) {
    if (attempt.isUnderWay) return;
    takeScriptFromLine(fields);
    saveDraft();
    const { input, problems } = form.read();
    if (!problems.length) problems.push(...commandProblems(skill, input));
    blame(problems);
    if (problems.length) return attempt.clear();
    const confirm = ({ precheck }) => ask({ title: `Run ${skill.name}?`, verb: "Run it", signal },
      h("p", {}, "This skill needs your confirmation. Its input:"), values(input, skill.input_schema),
      precheck !== undefined && [h("p", {}, "Its check found:"), values(precheck)]);
    isAwaited = true;
    attempt.start(skill, input, { confirm, direct });
    draw();
    report.scrollIntoView({ block: "nearest" });
  }

  function onsubmit(event) {
    event.preventDefault();
    start(false);
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    if (event.ctrlKey || event.metaKey || event.target.matches(".line")) onsubmit(event);
  }

  function draw() {
    const { state, isUnderWay } = attempt;
    // Not `disabled`, which would drop the keyboard's focus.
    run.ariaDisabled = isUnderWay ? "true" : null;
    const shown = state?.outdated && !isUnderWay ? null : state;
    if (skill.steps.length) steps.draw([shown?.steps, shown?.status], () => graph(skill, shown));
    progress.draw(state);
    result.draw([state?.began, state?.status, state?.outdated], () => {
      const problems = state?.failure && !state.outdated ? fieldProblems(state.failure, skill) : [];
      if (problems.length) blame(problems, isAwaited);
      else if (isAwaited && !isUnderWay && !state?.outdated) reveal();
      const mayRetry = state?.run && !state.outdated && skill.mode !== "job" && RUN_FAULTS.includes(state.failure?.kind);
      return [outcome(state, skill), mayRetry && button("Run it again as a direct call", () => start(true))];
    });
    isAwaited &&= isUnderWay;
  }

  /** Previews arrive a moment after the outcome, so it is brought into view while it grows. */
  function reveal() {
    const observer = new ResizeObserver(() => result.scrollIntoView({ block: "nearest" }));
    observer.observe(result);
    setTimeout(() => observer.disconnect(), 1000);
  }

  /** A single new file is most likely what the next run is about. */
  function onAdded(paths) {
    const [before, path] = [named, paths.length === 1 ? paths[0] : null];
    const point = (to, from) => {
      if (path) nameFile(fields, skill, (named = to), from);
      fields.dispatchEvent(new Event("input"));
    };
    point(path, before);
    return () => point(before, path);
  }

  fields.addEventListener("input", (event) => {
    if (event.inputType === "insertFromPaste") takeScriptFromLine(fields);
    if (event.target.dataset.path === "script" && named && fields.querySelector(".line")?.value) nameFile(fields, skill, named, named);
    saveDraft();
    attempt.outdate();
  });
  asJson.checked = draft?.asJson;
  edit(draft?.input);
  attempt.watch(() => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }, signal);
  draw();

  const examples = skill.examples.map(({ input, error }, at) =>
    button(`Example ${at + 1}${error ? " (fails)" : ""}`, () => startOver(input),
      { class: "chip", title: JSON.stringify(input).slice(0, 500) }));
  const target = h("div");
  fill(element, h("div", { class: "row" }, examples), fields, unkept,
    h("div", { class: "row spread" },
      h("div", { class: "row" }, run, button("Clear", () => startOver())),
      h("label", { class: "quiet" }, asJson, " Edit as JSON")));
  const files = skill.workspace && h("div", { class: "field" },
    h("strong", {}, "Your files"), quiet("The skill can read and change all of them."), fileList({ target, signal, onAdded, step: 4 }));
  return fill(target, card("Run it", files, element, report));
}
