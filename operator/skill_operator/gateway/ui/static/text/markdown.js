// Turns Markdown into elements. It parses no HTML, so a tag in the source shows as text.

import { h, pre, table } from "../dom.js";
import { inline } from "./markdown-inline.js";

const DEEPEST = 20;
const FRONT_MATTER = /^---[ \t]*\n.*?\n(?:---|\.\.\.)[ \t]*(?:\n|$)/s;
const DEFINITION = /^ {0,3}\[([^\]^]+)\]: *<?([^\s>]+)>?(?: +["'(].*)?$/;
const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6})(?: (.*))?$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)])(?: {1,4}(?! )| |$)/;
const UNDERLINE = /^ {0,3}(=+|-+) *$/;
const COLUMNS = /^(?=.*\|)(?=.*-)[-|: ]+$/;

const indent = (line) => line.search(/[^ ]|$/);
const isBlank = (line) => !line?.trim();
const interrupts = (lines, at) =>
  [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(lines[at])) || startsTable(lines, at);
const startsTable = (lines, at) => lines[at].includes("|") && COLUMNS.test(lines[at + 1] ?? "");
const continues = (lines, at) => !isBlank(lines[at]) && !interrupts(lines, at);

/** The first line from `at` on that does not belong. */
function end(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at], at)) at += 1;
  return at;
}

function heading(level, text, context) {
  // The page's own headings are above the document's.
  const element = h(`h${Math.min(level + 2, 6)}`, {}, inline(text.trim(), context));
  element.dataset.anchor = element.textContent.toLowerCase()
    .replace(/[^\p{L}\p{N}_ -]/gu, "").replaceAll(" ", "-");
  return element;
}

// Each reader gives the line after its block and the block, or nothing if none begins at `at`.
const READERS = [
  function nothing(lines, at) {
    return (isBlank(lines[at]) || DEFINITION.test(lines[at])) && [at + 1];
  },
  function fenced(lines, at) {
    const [, margin, fence] = FENCE.exec(lines[at]) ?? [];
    if (!fence) return null;
    const closing = new RegExp(`^ {0,3}${fence}+ *$`);
    const last = end(lines, at + 1, (line) => !closing.test(line));
    const code = lines.slice(at + 1, last).map((line) => line.slice(Math.min(indent(line), margin.length)));
    return [last + 1, pre(code.join("\n"))];
  },
  function indented(lines, at) {
    const after = end(lines, at, (line) => indent(line) > 3 || isBlank(line));
    return after > at && [after, pre(lines.slice(at, after).map((line) => line.slice(4)).join("\n").trimEnd())];
  },
  function title(lines, at, context) {
    const [, marks, text = ""] = HEADING.exec(lines[at]) ?? [];
    return marks && [at + 1, heading(marks.length, text.trim().replace(/ #+$/, ""), context)];
  },
  function rule(lines, at) {
    return RULE.test(lines[at]) && [at + 1, h("hr")];
  },
  function quotation(lines, at, context) {
    if (!QUOTE.test(lines[at])) return null;
    const after = end(lines, at, (line, index) => QUOTE.test(line) || continues(lines, index));
    return [after, h("blockquote", {}, blocks(lines.slice(at, after).map((line) => line.replace(QUOTE, "")), context))];
  },
  function list(lines, at, context) {
    const first = ITEM.exec(lines[at])?.[2];
    const items = [];
    for (let found; first && (found = ITEM.exec(lines[at] ?? "")) && found[2].at(-1) === first.at(-1);) {
      if (RULE.test(lines[at])) break;
      const width = Math.max(found[0].length, found[1].length + 2);
      const after = end(lines, at + 1, (line, index) =>
        isBlank(line) || indent(line) >= width || (!isBlank(lines[index - 1]) && continues(lines, index)));
      const rest = lines.slice(at + 1, after).map((line) => line.slice(Math.min(indent(line), width)));
      const opening = lines[at].slice(width).replace(/^\[ \] /, "☐ ").replace(/^\[x\] /i, "☑ ");
      items.push(h("li", {}, blocks([opening, ...rest], context)));
      at = after;
    }
    const start = Number.parseInt(first, 10);
    return first && [at, start >= 0 ? h("ol", { start }, items) : h("ul", {}, items)];
  },
  function grid(lines, at, context) {
    if (!startsTable(lines, at)) return null;
    const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/)
      .map((cell) => inline(cell.trim().replaceAll("\\|", "|"), context));
    const after = end(lines, at + 2, (_, index) => continues(lines, index));
    return [after, table(cells(lines[at]), lines.slice(at + 2, after), cells, 500)];
  },
  function paragraph(lines, at, context) {
    const after = end(lines, at + 1, (line, index) => continues(lines, index) && !UNDERLINE.test(line));
    const text = lines.slice(at, after).map((line) => line.trimStart()).join("\n");
    const underline = UNDERLINE.exec(lines[after] ?? "")?.[1];
    if (underline) return [after + 1, heading(underline[0] === "=" ? 1 : 2, text, context)];
    return [after, h("p", {}, inline(text, context))];
  },
];

function blocks(lines, outer) {
  if (outer.depth > DEEPEST) return pre(lines.join("\n"));
  const [context, found] = [{ ...outer, depth: outer.depth + 1 }, []];
  for (let at = 0, read; at < lines.length; [at] = read) {
    READERS.some((reader) => (read = reader(lines, at, context)));
    found.push(read[1]);
  }
  return found;
}

/** `linkTo` gives the address for a relative link's target, or nothing if there is no such file. */
export function markdown(source, linkTo = () => null) {
  const lines = source.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n").replace(FRONT_MATTER, "")
    .split("\n").map((line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length)));
  const definitions = new Map(lines.map((line) => DEFINITION.exec(line)).filter(Boolean)
    .map(([, label, target]) => [label.toLowerCase(), target]));
  return h("article", { class: "document" }, blocks(lines, { linkTo, definitions, depth: 0 }));
}
