// Calls a skill from its form, and shows the progress and the result.

import * as api from "./api.js";
import { ask, badge, button, card, download, fill, h, pre, problem } from "./dom.js";
import { inputForm } from "./form.js";
import { pretty } from "./json.js";

const PROGRESS_LINES = 200;

function savedFile([path, content]) {
  const bytes = () => typeof content === "string"
    ? content
    : Uint8Array.from(atob(content.base64), (character) => character.charCodeAt(0));
  return button(`Save ${path}`, () => download(path, bytes()));
}

function result(output, schema) {
  const isProcess = ["exit_code", "stdout", "stderr", "files"].every((key) => schema?.properties?.[key]);
  if (!isProcess) return pre(pretty(output));
  return [
    badge(`exit ${output.exit_code}`, output.exit_code ? "bad" : ""),
    ["stdout", "stderr"].map((name) => output[name] && [h("h3", {}, name), pre(output[name])]),
    ["stdout", "stderr"].map((name) => output[`${name}_base64`] && h("div", { class: "row" },
      h("span", { class: "quiet" }, `Its ${name} is not UTF-8, so it is shown only in part.`),
      savedFile([name, { base64: output[`${name}_base64`] }]))),
    output.warnings?.map((warning) => h("p", { class: "notice" }, warning)),
    output.deleted?.length > 0 && [h("h3", {}, "deleted"), pre(output.deleted.join("\n"))],
    h("div", { class: "row" }, Object.entries(output.files ?? {}).map(savedFile)),
  ];
}

export function tryIt(skill) {
  const fields = h("div");
  const progress = h("ol", { class: "progress code", "aria-label": "Progress" });
  const outcome = h("div", { class: "outcome", role: "status" });
  const run = h("button", { class: "primary" }, "Run");
  const asJson = h("input", { type: "checkbox", onchange: switchEditor });
  let form;

  function edit(value) {
    form = inputForm(skill.input_schema, value, asJson.checked);
    fill(fields, form.element);
  }

  function switchEditor() {
    try {
      edit(form.read());
    } catch (failure) {
      asJson.checked = !asJson.checked;
      form.blame(failure.details);
    }
  }

  function onProgress({ event, data }) {
    progress.append(h("li", {}, h("strong", {}, event), " ", data != null && JSON.stringify(data)));
    if (progress.children.length > PROGRESS_LINES) progress.firstChild.remove();
    progress.scrollTop = progress.scrollHeight;
  }

  async function send(input, confirmed = false) {
    const began = performance.now();
    try {
      const { output, headers } = await api.call(skill.name, JSON.stringify(input), { confirmed, onProgress });
      const facts = [`${Math.round(performance.now() - began)} ms`,
        headers.get("X-Skill-Track"), headers.get("X-Skill-Revision")];
      return [
        h("div", { class: "row" }, badge("Done", "good"),
          h("span", { class: "quiet" }, facts.filter(Boolean).join(" · "))),
        result(output, skill.output_schema),
      ];
    } catch (failure) {
      if (failure.kind !== "confirmation_required" || confirmed) throw failure;
      const agreed = await ask(`Run ${skill.name}?`, "Run it",
        h("p", {}, "This skill needs your confirmation. Its input:"), pre(pretty(input)),
        failure.precheck !== undefined && [h("p", {}, "Its pre-check found:"), pre(pretty(failure.precheck))]);
      return agreed ? send(input, true) : h("p", { class: "quiet" }, "It was not run.");
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (run.ariaDisabled) return;
    // Not `disabled`, which would drop the keyboard's focus.
    run.ariaDisabled = "true";
    fill(progress);
    fill(outcome, h("p", { class: "quiet" }, "Running…"));
    const sent = form;
    try {
      fill(outcome, await send(sent.read()));
    } catch (failure) {
      fill(outcome, problem(failure));
      if (failure.kind === "invalid_input" || !failure.kind) sent.blame(failure.details ?? []);
    } finally {
      run.ariaDisabled = null;
    }
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onsubmit(event);
  }

  edit();
  const examples = skill.examples.map(({ input, error }, at) =>
    button(`Example ${at + 1}${error ? " (fails)" : ""}`, () => edit(input),
      { class: "chip", title: JSON.stringify(input) }));
  return card("Try it",
    h("form", { onsubmit, onkeydown },
      h("div", { class: "row" }, examples), fields,
      h("div", { class: "row spread" }, run, h("label", { class: "quiet" }, asJson, " Edit as JSON"))),
    progress, outcome);
}
