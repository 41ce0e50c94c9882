// The list of skills, and its search box.

import * as api from "./api.js";
import { button, fill, h, problem } from "./dom.js";

const [box, count, list] = ["search", "count", "skills"].map((id) => document.getElementById(id));
let asked = 0;
let pages = 1;
let shown;
let timer;

export function markCurrent() {
  for (const link of list.querySelectorAll("a")) {
    link.ariaCurrent = link.hash === location.hash ? "page" : null;
  }
}

const entry = ({ name, version, description }) =>
  h("li", {}, h("a", { href: `#/${name}` },
    h("span", { class: "row" }, h("strong", {}, name), h("span", { class: "quiet" }, version)),
    h("span", { class: "quiet summary" }, description)));

function tally({ skills, more }, query) {
  if (query) return skills.length ? "Best matches" : "No skill matches";
  if (more) return `The first ${skills.length} skills`;
  return skills.length === 1 ? "1 skill" : `${skills.length || "No"} skills`;
}

async function showMore() {
  const next = list.querySelectorAll("a").length;
  pages += 1;
  await refresh();
  list.querySelectorAll("a")[next]?.focus();
}

const entries = ({ skills, more }) =>
  [skills.map(entry), more && h("li", {}, button("Show more", showMore))];

async function refresh() {
  const [turn, query] = [++asked, box.value.trim()];
  const found = await (query ? api.search(query) : api.list(pages)).catch((failure) => failure);
  // An unchanged list is left alone, and keeps the keyboard's place.
  const text = JSON.stringify([query, found]);
  if (turn !== asked || text === shown) return;
  shown = text;
  const listed = Array.isArray(found.skills);
  const focused = list.contains(document.activeElement) && document.activeElement.hash;
  fill(count, listed && tally(found, query));
  fill(list, listed ? entries(found) : h("li", {}, problem(found)));
  markCurrent();
  // Results can arrive after the person has moved into the list.
  const links = [...list.querySelectorAll("a")];
  if (focused) (links.find((link) => link.hash === focused) ?? links[0] ?? box).focus();
}

function onKey(event) {
  const stops = [box, ...list.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  let next;
  if (event.isComposing) return;
  if (event.key === "/" && !event.target.matches("input, textarea, select")) next = box;
  else if (step && stops.includes(event.target)) next = stops[stops.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

export function showCatalog() {
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, 150);
  });
  addEventListener("keydown", onKey);
  setInterval(() => document.hidden || box.value || refresh(), 5000);
  refresh();
}
