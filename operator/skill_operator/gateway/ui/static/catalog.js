// The list of skills, and its search box.

import { badge, button, fill, h, problem } from "./dom.js";
import * as api from "./gateway/api.js";
import { standing } from "./skill/standing.js";

const [box, count, list] = ["search", "count", "skills"].map((id) => document.getElementById(id));
let asked = 0;
let pages = 1;
let shown;
let timer;

export function markCurrent() {
  for (const link of list.querySelectorAll("a")) {
    link.ariaCurrent = `${location.hash}/`.startsWith(`${link.hash}/`) ? "page" : null;
  }
}

function entry(skill) {
  const state = standing(skill);
  return h("li", {}, h("a", { href: `#/${skill.name}` },
    h("span", { class: "row spread" }, h("strong", {}, skill.name),
      state ? badge(state.word, state.tone) : h("span", { class: "quiet" }, skill.version)),
    h("span", { class: "quiet summary" }, (skill.serving && skill.description) || skill.message)));
}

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

/** Resolves to the skills that it found. */
async function refresh() {
  const [turn, query] = [++asked, box.value.trim()];
  const found = await (query ? api.search(query) : api.list(pages)).catch((failure) => failure);
  if (turn === asked) draw(query, found);
  return found.skills ?? [];
}

function draw(query, found) {
  // An unchanged list is left alone, and keeps the keyboard's place.
  const text = JSON.stringify([query, found]);
  if (text === shown) return;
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

/** It searches anew, since the list may still show what an earlier keystroke found. */
async function openFirst() {
  clearTimeout(timer);
  const [first] = await refresh();
  if (!first) return;
  location.hash = `#/${first.name}`;
  box.blur();
}

function onKey(event) {
  const stops = [box, ...list.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  let next;
  if (event.isComposing) return;
  if (event.key === "Enter" && event.target === box && box.value.trim()) openFirst();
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
