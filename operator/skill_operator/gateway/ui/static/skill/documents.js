// Shows a skill's instructions as a document, and the files that callers may read.

import { card, disclosure, fill, h, inSteps, problem } from "../dom.js";
import { preview } from "../files/preview.js";
import { saveButton } from "../files/transfer.js";
import { heldFile } from "../files/workspace.js";
import * as api from "../gateway/api.js";
import { markdown } from "../text/markdown.js";

const address = (name, path) => `#/${[name, ...path.split("/")].map(encodeURIComponent).join("/")}`;

/** Gives the page's address for a link in the document at `from`, if it leads to a file of the skill. */
const linksOf = ({ name, files }, from) => (target) => {
  try {
    const base = new URL(from.split("/").map(encodeURIComponent).join("/"), "file:///");
    const url = new URL(target.replace(/^(?:\{baseDir\}|\$\{?\w*SKILL_DIR\}?)/, ""), base);
    const path = decodeURIComponent(url.pathname.slice(1));
    return url.protocol === "file:" && files.includes(path) && address(name, path);
  } catch {
    return null;
  }
};

export function documents(skill) {
  const text = markdown(skill.instructions, linksOf(skill, ""));
  const list = h("ul");
  const files = skill.files.filter((path) => path.toLowerCase() !== "skill.md");
  const more = inSteps(list, files, (path) => h("li", {}, h("a", { href: address(skill.name, path) }, path)), 20);
  return [
    // A typed skill's document is its contract, which the form already shows.
    text.hasChildNodes() && card("Instructions", skill.shape === "typed" ? disclosure("Read them", () => text) : text),
    card("The skill's files", files.length > 0 && [list, more]),
  ];
}

export function documentView(name, path) {
  const body = h("div");
  async function show([skill, blob]) {
    const tools = h("div", { class: "row tools" }, saveButton(path, () => blob));
    return h("section", { class: "card" }, tools, await preview(heldFile(path, blob), tools, linksOf(skill, path)));
  }
  Promise.all([api.describe(name), api.file(name, path)]).then(show).catch(problem).then((view) => fill(body, view));
  return h("div", { class: "narrow" },
    h("header", {}, h("a", { href: `#/${name}` }, `← ${name}`), h("h1", { tabindex: -1 }, path)), body);
}
