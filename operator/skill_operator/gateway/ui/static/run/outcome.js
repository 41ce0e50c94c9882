// Shows how an attempt ended: its result, or why it failed.

import { badge, disclosure, h, inSteps, pre, problem, quiet } from "../dom.js";
import { fileRow } from "../files/preview.js";
import { copyButton, fromBase64, saveButton } from "../files/transfer.js";
import { heldFile, storedFile } from "../files/workspace.js";
import { fieldOf } from "../form/schema.js";
import { isProcess } from "../form/script.js";
import * as api from "../gateway/api.js";
import { pretty } from "../text/json.js";
import { duration } from "../text/numbers.js";
import { values } from "./values.js";

const LONGEST_SHOWN = 100_000;
const OPENED_FILES = 3;

/** The problems to show at the form's fields. A skill's own error is one if it begins with a field. */
export function fieldProblems({ kind, details, message }, skill) {
  if (kind === "invalid_input") return details ?? [];
  const [, field, rest] = /^`?([\w-]+)`?:? ([^\n]+)$/.exec(message) ?? [];
  return kind === "skill_error" && fieldOf(skill.input_schema, field) ? [{ field, message: rest }] : [];
}

const startOf = (text) => [
  pre(text.slice(0, LONGEST_SHOWN)),
  text.length > LONGEST_SHOWN && quiet("This is only its start. Copy or save it to get all."),
];

function typedResult(output, skill) {
  const text = () => pretty(output);
  return [
    values(output, skill.output_schema),
    h("div", { class: "row tools" }, copyButton("the result", text), saveButton(`${skill.name}.json`, text, "the result")),
    disclosure("As JSON", () => startOf(text())),
  ];
}

function fileRows(title, files, labelOf = () => null) {
  const list = h("ul", { class: "files" });
  const row = (file) => fileRow(file, { open: files.length <= OPENED_FILES, label: labelOf(file) });
  return files.length > 0 && [title && h("h3", {}, title), list, inSteps(list, files, row, 20)];
}

/** The files that a script saved in its workspace. One that has changed since is no longer its result. */
function savedFiles({ output: { changed, stdout_file }, workspace: id, hashes }) {
  const element = h("div");
  const show = ({ files }) => {
    const paths = new Set(changed);
    const saved = files.filter(({ path, sha256 }) => paths.has(path) && (hashes?.[path] ?? sha256) === sha256);
    const intact = new Set(saved.map(({ path }) => path));
    const gone = changed.filter((path) => !intact.has(path));
    return [
      stdout_file && quiet(`What it printed is long, so it was saved as ${stdout_file}.`),
      fileRows("Files that it made or changed", saved.map((file) => storedFile(id, file))),
      gone.length > 0 && h("p", { class: "notice" },
        `It also saved what has since been changed or deleted: ${gone.slice(0, 20).join(", ")}`),
    ];
  };
  if (id && changed?.length) api.workspaces.show(id).then(show, problem).then((view) => element.append(h("div", {}, view)));
  return element;
}

function processResult(state) {
  const { output } = state;
  const content = (value) => (typeof value === "string" ? new Blob([value]) : fromBase64(value.base64));
  const printed = (name, label) => output[name] && fileRows(null,
    [heldFile(`${name}.txt`, content(output[`${name}_base64`] ? { base64: output[`${name}_base64`] } : output[name]))],
    () => label);
  const files = Object.entries(output.files).map(([path, value]) => heldFile(path, content(value)));
  const isSilent = !output.stdout && !output.stderr && !files.length && !output.changed?.length;
  // The end of what a failed script printed is its cause, so that comes first and is never folded.
  const why = output.exit_code !== 0 && output.stderr.trim().split("\n").slice(-20).join("\n").slice(-4000);
  return [
    why && h("div", { class: "problem", role: "alert" }, pre(why),
      h("div", { class: "row" }, copyButton("its messages", () => output.stderr), saveButton("stderr.txt", () => output.stderr))),
    output.warnings?.map((warning) => h("p", { class: "notice" }, warning)),
    printed("stdout", "What it printed"),
    !why && printed("stderr", "Its messages"),
    fileRows("Files that it made or changed", files), savedFiles(state),
    output.deleted?.length > 0 && [h("h3", {}, "Files that it deleted"), values(output.deleted)],
    isSilent && quiet("It printed nothing, and made no file."),
  ];
}

function verdict({ failure, output }, skill) {
  if (failure?.kind === "cancelled") return badge("Cancelled");
  if (failure) return badge(fieldProblems(failure, skill).length ? "Check the input" : "Failed", "bad");
  if (!isProcess(skill) || !output.exit_code) return badge("Done", "good");
  return badge(`${output.crashed ? "Crashed" : "Failed"} with exit status ${output.exit_code}`, "bad");
}

function body(state, skill) {
  const { failure, output } = state;
  if (!failure) return isProcess(skill) && output.files ? processResult(state) : typedResult(output, skill);
  if (failure.kind === "cancelled") return h("p", { class: "prose" }, failure.message);
  if (!fieldProblems(failure, skill).length) return problem(failure.kind === "invalid_input" ? { message: failure.message } : failure);
  return quiet("Correct what is marked above. ", failure.kind === "skill_error" && failure.hint);
}

export function outcome(state, skill) {
  if (state?.status === "declined") return quiet("It was not run.");
  if (!["done", "failed"].includes(state?.status)) return null;
  const facts = [
    state.ms && duration(state.ms), state.track === "canary" && "answered by the canary",
    state.fallback && `answered by ${state.fallback} in its place`,
    state.cache === "hit" && "from the cache", state.cache === "stale" && "an old result, since the skill failed",
    state.revision,
  ];
  const view = () => [
    h("div", { class: "row" }, verdict(state, skill), h("span", { class: "quiet" }, facts.filter(Boolean).join(" · "))),
    state.command && h("p", { class: "quiet" }, h("code", {}, state.command)),
    body(state, skill),
  ];
  if (!state.outdated) return view();
  if (state.failure && fieldProblems(state.failure, skill).length) return null;
  // A failure stays in sight while the person mends the input.
  const hasFailed = Boolean(state.failure || (isProcess(skill) && state.output.exit_code));
  return disclosure("Outcome of the earlier input", view, hasFailed);
}
