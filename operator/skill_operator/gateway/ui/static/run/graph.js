// Draws a workflow's steps as a graph that runs downwards, with the state of each.

import { svg } from "../dom.js";

const [HEIGHT, LANE, GAP, ROW, CHARACTER] = [58, 8, 10, 88, 6.4];
const [SHORTEST_LABEL, LONGEST_LABEL] = [16, 30];
/** A wide graph shrinks to this much of its size, and then scrolls. */
const SMALLEST_SCALE = 0.7;
const TONES = {
  running: "stable", succeeded: "good", failed: "bad", stopped: "bad", "not undone": "bad",
  undoing: "canary", undone: "canary",
};

const cut = (text, longest) => (text.length > longest ? `${text.slice(0, longest - 1)}…` : text);
const notesOn = (step) =>
  [step.conditional && "maybe", step.for_each && "for each", step.undo && "has an undo"].filter(Boolean).join(" · ");
const widthOf = (step) => 20 + CHARACTER
  * Math.min(LONGEST_LABEL, Math.max(SHORTEST_LABEL, 1.3 * step.id.length, step.uses.length, notesOn(step).length));

/**
 * Puts each step in the row below the last one that it waits for. An edge that passes a row gets
 * a lane of its own there, and one that other edges imply is left out.
 */
function layOut(steps) {
  const [nodes, rows] = [new Map(), []];
  const place = (node) => {
    (rows[node.row] ??= []).push(node);
    return node;
  };
  for (const step of steps) {
    const before = step.after.map((id) => nodes.get(id));
    const implied = new Set(before.flatMap((node) => [...node.above]));
    const row = Math.max(0, ...before.map((node) => node.row + 1));
    const parents = before.filter((node) => !implied.has(node)).map((node) => {
      while (node.row < row - 1) node = node.lane ??= place({ row: node.row + 1, parents: [node], width: LANE });
      return node;
    });
    nodes.set(step.id, place({ step, row, parents, width: widthOf(step), above: new Set([...before, ...implied]) }));
  }
  const span = (row) => row.reduce((sum, node) => sum + node.width + GAP, 0);
  const width = Math.max(...rows.map(span));
  const below = ({ parents }) => parents.reduce((sum, parent) => sum + parent.x / parents.length, 0);
  for (const row of rows) {
    let left = (width - span(row) + GAP) / 2;
    for (const node of row.toSorted((a, b) => below(a) - below(b))) {
      [node.x, node.y] = [left + node.width / 2, node.row * ROW + 2];
      left += node.width + GAP;
    }
  }
  return { nodes: rows.flat(), width, height: (rows.length - 1) * ROW + HEIGHT + 4 };
}

const edges = ({ x, y, parents, step }) => parents.map((parent) => {
  const middle = y - (ROW - HEIGHT) / 2;
  const end = step ? "m-4 -5l4 5l4 -5" : `v${HEIGHT}`;
  return svg("path", { class: "edge", d: `M${parent.x} ${parent.y + HEIGHT}C${parent.x} ${middle} ${x} ${middle} ${x} ${y}${end}` });
});

function stateOf(step, attempt) {
  if (!attempt || attempt.status === "declined") return {};
  const isOver = ["done", "failed"].includes(attempt.status);
  const known = Object.hasOwn(attempt.steps, step.id) ? attempt.steps[step.id] : { state: isOver ? "not run" : "waiting" };
  return isOver && ["running", "undoing"].includes(known.state) ? { state: "unknown" } : known;
}

/** The address of the skill that a step uses, which is written [NAMESPACE/]NAME[RANGE]. */
function address(uses, skill) {
  const path = /^[\w./-]*/.exec(uses)[0];
  return `#/${path.includes("/") ? path.replace("/", "__") : skill.name.replace(/[^_]*$/, path)}`;
}

function box({ x, y, width, step }, skill, attempt) {
  const { state, progress, total } = stateOf(step, attempt);
  const left = x - width / 2;
  const line = (down, text, attributes) => svg("text", { x: left + 10, y: y + down, ...attributes }, text);
  const said = [state, total !== undefined && `${progress} of ${total}`].filter(Boolean).join(", ");
  return svg("a", { href: address(step.uses, skill), class: `step ${TONES[state] ?? ""}`, "data-step": step.id },
    svg("title", {}, `${step.id} uses ${step.uses}`),
    svg("rect", { x: left, y, width, height: HEIGHT, rx: 8 }),
    line(18, cut(step.id, LONGEST_LABEL / 1.3), { class: "id" }), line(34, cut(step.uses, LONGEST_LABEL)),
    line(50, said || notesOn(step), { class: said && "state" }));
}

export function graph(skill, attempt) {
  const { nodes, width, height } = layOut(skill.steps);
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Steps" },
    nodes.map(edges), nodes.filter((node) => node.step).map((node) => box(node, skill, attempt)));
  picture.style.width = `clamp(${SMALLEST_SCALE * width}px, 100%, ${width}px)`;
  return picture;
}
