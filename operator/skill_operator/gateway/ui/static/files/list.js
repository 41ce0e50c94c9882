// Lists the person's files, and takes more from a dialog or a drop.

import { ask, card, fill, h, inSteps, problem, quiet, slot } from "../dom.js";
import { count } from "../text/numbers.js";
import { fileRow } from "./preview.js";
import { action, chooser, copyButton, onDrop } from "./transfer.js";
import * as workspace from "./workspace.js";

const REFRESH_MS = 5000;

/** `target` takes the drops. `onAdded` gets the new paths, and gives its undo for a failed upload. */
export function fileList({ target, signal, onAdded, onListed }) {
  const [rows, status] = [slot(), h("div", { role: "status" })];
  let asked = 0;

  async function remove({ path }) {
    const question = { title: `Delete ${path}?`, verb: "Delete it", signal };
    if (await ask(question, h("p", {}, "A copy on your computer stays."))) await workspace.remove(path);
  }

  function listing({ files, empty_folders: folders, inMemory, expired }) {
    const list = h("ul", { class: "files" });
    const row = (file) => fileRow(file, { more: action("Delete", file.path, () => remove(file)) });
    return [
      list, inSteps(list, files, row, 20),
      folders?.length > 0 && quiet(`Empty folders: ${folders.slice(0, 20).join(", ")}${folders.length > 20 ? ", …" : ""}`),
      expired && h("p", { class: "notice" }, "The files that this tab had before have expired or were deleted."),
      inMemory && quiet("This gateway stores no files, so these stay only until the page is loaded again."),
    ];
  }

  async function refresh() {
    const turn = ++asked;
    const found = await workspace.list().catch((failure) => failure);
    if (turn !== asked) return;
    rows.draw({ ...found, expires: null }, () => (found.files ? listing(found) : problem(found)));
    if (found.files) onListed?.(found);
  }

  async function add(files) {
    const onEach = (path, at) =>
      fill(status, quiet(`Adding ${path}…`), h("progress", files.length > 1 ? { value: at, max: files.length } : {}));
    const undo = onAdded?.(files.map(({ path }) => path));
    try {
      await workspace.add(files, onEach);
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
    status, rows);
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
