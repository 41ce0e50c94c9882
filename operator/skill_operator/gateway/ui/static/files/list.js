// Lists the person's files, and takes more from a dialog or a drop.

import { ask, card, fill, h, inSteps, problem, quiet, slot } from "../dom.js";
import { count } from "../text/numbers.js";
import { fileRow } from "./preview.js";
import { action, chooser, copyButton, onDrop } from "./transfer.js";
import * as workspace from "./workspace.js";

const REFRESH_MS = 5000;

/** The paths that were last added, which come first in a list. */
let newest = new Set();

/** `target` takes the drops. `onAdded` gets the new paths, and gives its undo for a failed upload. */
export function fileList({ target, signal, onAdded, onListed, step = 20 }) {
  const [rows, status] = [slot(), h("div", { role: "status" })];
  const filter = h("input", { type: "search", hidden: true, placeholder: "Find a file", "aria-label": "Find a file", oninput: draw });
  let asked = 0;
  let found = { files: [] };

  async function remove({ path }) {
    const question = { title: `Delete ${path}?`, verb: "Delete it", signal };
    if (await ask(question, h("p", {}, "A copy on your computer stays."))) await workspace.remove(path);
  }

  function listing({ files, empty_folders: folders, inMemory, expired }) {
    const list = h("ul", { class: "files" });
    const row = (file) => fileRow(file, { more: action("Delete", file.path, () => remove(file)) });
    const shown = files.filter(({ path }) => path.toLowerCase().includes(filter.value.toLowerCase()))
      .sort((a, b) => newest.has(b.path) - newest.has(a.path));
    return [
      list, inSteps(list, shown, row, step),
      folders?.length > 0 && quiet(`Empty folders: ${folders.slice(0, 20).join(", ")}${folders.length > 20 ? ", …" : ""}`),
      expired && h("p", { class: "notice" }, "The files that this tab had before have expired or were deleted."),
      inMemory && quiet("This gateway stores no files, so these stay only until the page is loaded again."),
    ];
  }

  function draw() {
    filter.hidden = !filter.value && !(found.files?.length > step);
    rows.draw([{ ...found, expires: null }, filter.value], () => (found.files ? listing(found) : problem(found)));
  }

  async function refresh() {
    const turn = ++asked;
    const listed = await workspace.list().catch((failure) => failure);
    if (turn !== asked) return;
    found = listed;
    draw();
    if (found.files) onListed?.(found);
  }

  async function add(files) {
    const paths = new Set(files.map(({ path }) => path));
    const replaced = found.files?.filter(({ path }) => paths.has(path)) ?? [];
    const title = `Replace ${replaced.length === 1 ? replaced[0].path : count(replaced.length, "file")}?`;
    const why = h("p", {}, "Your files already have that name. What is there now would be lost.");
    if (replaced.length && !(await ask({ title, verb: "Replace", signal }, why))) return;
    const onProgress = (path, done) => fill(status,
      quiet(`Adding ${files.length > 1 ? `${done.toLocaleString()} of ${count(files.length, "file")}` : path}…`),
      h("progress", done ? { value: done, max: files.length } : {}));
    const undo = onAdded?.([...paths]);
    newest = paths;
    try {
      await workspace.add(files, onProgress);
      fill(status);
    } catch (failure) {
      undo?.();
      fill(status, problem(failure));
    }
  }

  onDrop(target, add);
  workspace.changes.addEventListener("change", refresh, { signal });
  refresh();
  const element = h("div", {},
    h("div", { class: "drop row" }, chooser("Choose files", add, {}, true), h("span", { class: "quiet" }, "or drop them here")),
    status, filter, rows);
  return Object.assign(element, { refresh });
}

function switcher() {
  const [id, trouble] = [h("input", { required: true, placeholder: "ws-…", spellcheck: "false" }), h("div")];
  const onsubmit = (event) => {
    event.preventDefault();
    workspace.open(id.value.trim()).then(() => fill(trouble), (failure) => fill(trouble, problem(failure)));
  };
  return card("Open another workspace",
    quiet("An agent or a command that signs in as you can tell you the id of its workspace. ",
      "Copy the id above first if you want to come back to these files."),
    h("form", { onsubmit, class: "item" }, h("label", {}, "Workspace id", id), h("button", {}, "Open")), trouble);
}

export function workspaceView(signal) {
  const [target, facts] = [h("div", { class: "narrow" }), slot()];
  const removeAll = async (files) => {
    const question = { title: `Delete ${count(files.length, "file")}?`, verb: "Delete all", signal };
    if (await ask(question, h("p", {}, "Copies on your computer stay."))) await workspace.removeAll();
  };
  const onListed = ({ id, expires, files }) => facts.draw([id, expires, files.length], () => [
    id && quiet("They are in the workspace ", h("code", {}, id), `, which is kept until ${
      new Date(expires).toLocaleString()} unless it is used again.`),
    h("div", { class: "row" }, id && copyButton("the workspace's id", () => id),
      files.length > 0 && action("Delete all", "files", () => removeAll(files))),
  ]);
  const list = fileList({ target, signal, onListed });
  const timer = setInterval(() => document.hidden || list.refresh(), REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return fill(target,
    h("header", {}, h("h1", { tabindex: -1 }, "Your files"),
      h("p", {}, "A skill that you run in this tab and that takes files can read and change all of these.")),
    card("Files", list, facts), switcher());
}
