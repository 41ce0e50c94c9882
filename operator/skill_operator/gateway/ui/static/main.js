// Shows what the address names: #/NAME for a skill, #/NAME/PATH for its file, or #files.

import { markCurrent, showCatalog } from "./catalog.js";
import { fill, h } from "./dom.js";
import { workspaceView } from "./files/list.js";
import { adoptToken } from "./gateway/token.js";
import { documentView } from "./skill/documents.js";
import { skillView } from "./skill/view.js";

const main = document.querySelector("main");
let visit = new AbortController();

const welcome = () =>
  h("div", { class: "welcome" },
    h("h1", { tabindex: -1 }, "Choose a skill"),
    h("p", { class: "quiet" }, "Search for what you need done, fill in the form, and run it."),
    h("p", { class: "quiet" }, h("kbd", {}, "/"), " searches. ",
      h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Enter"), " runs."));

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function route(signal) {
  if (location.hash === "#files") return ["Your files", workspaceView(signal)];
  const [name, ...path] = location.hash.slice(2).split("/").map(decoded);
  if (!name) return ["", welcome()];
  return [name, path.join("") ? documentView(name, path.join("/")) : skillView(name, signal)];
}

function show() {
  adoptToken();
  visit.abort();
  visit = new AbortController();
  const [title, view] = route(visit.signal);
  document.title = title ? `${title} · Skills` : "Skills";
  document.body.classList.toggle("reading", Boolean(title));
  markCurrent();
  fill(main, view);
  scrollTo(0, 0);
  main.querySelector("h1").focus({ preventScroll: true });
}

// A file that is dropped beside its target would otherwise take the place of the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
addEventListener("hashchange", show);
show();
showCatalog();
