// Shows a file or a text in the way that suits it, with buttons to copy and save all of it.

import { button, disclosure, fill, h, pre, problem, quiet, table } from "../dom.js";
import { values } from "../run/values.js";
import { readRows } from "../text/csv.js";
import { parse } from "../text/json.js";
import { markdown } from "../text/markdown.js";
import { size } from "../text/numbers.js";
import { asDataUrl, copyButton, saveButton } from "./transfer.js";

const PLAIN_BYTES = 100_000;
const PARSED_BYTES = 2 ** 20;
const IMAGE_BYTES = 10 * 2 ** 20;
const MOST_COLUMNS = 100;
const IMAGES = new Map(Object.entries(
  { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" }));

/** Gives an object or a list, or nothing for any other text. */
function structured(text) {
  try {
    return /^\s*[[{]/.test(text) && parse(text);
  } catch {
    return null;
  }
}

function rowsView(text, isWhole) {
  const [header = [], ...rows] = readRows(text).map((row) => row.slice(0, MOST_COLUMNS));
  const note = header.length === MOST_COLUMNS && quiet(`It shows the first ${MOST_COLUMNS} columns.`);
  return [table(header, isWhole ? rows : rows.slice(0, -1), undefined, 20), note];
}

/** For a text it adds a button to `tools`, which copies all of it. */
export async function preview(file, tools, linkTo) {
  const extension = file.path.split(".").pop().toLowerCase();
  if (IMAGES.has(extension) && file.size <= IMAGE_BYTES) {
    const image = new Blob([await file.read()], { type: `image/${IMAGES.get(extension)}` });
    return h("img", { class: "preview", alt: file.path, src: await asDataUrl(image) });
  }
  const bytes = file.size <= PARSED_BYTES ? PARSED_BYTES : PLAIN_BYTES;
  const text = await (await file.read(bytes)).slice(0, bytes).text();
  const isWhole = file.size <= bytes;
  const part = (shown) => file.size > shown && quiet(`It shows the first ${size(shown)}. Copy or save it to get all.`);
  if (!text) return quiet("It is empty.");
  if (/\0|^%PDF-/.test(text)) return quiet("This kind of file has no preview. Save it to open it.");
  tools.prepend(...copyButton(file.path, async () => (await file.read()).text()));
  const asText = () => [pre(text.slice(0, PLAIN_BYTES)), (!isWhole || text.length > PLAIN_BYTES) && part(PLAIN_BYTES)];
  const data = isWhole && structured(text);
  const rich = (["csv", "tsv"].includes(extension) && [rowsView(text, isWhole), part(bytes)])
    || (["md", "markdown"].includes(extension) && [markdown(text, linkTo), part(bytes)])
    || (data && values(data));
  return [
    text.slice(0, -1).includes("\uFFFD") && h("p", { class: "notice" }, "It is not in UTF-8, so some letters are not shown."),
    rich ? [rich, disclosure("As plain text", asText)] : asText(),
  ];
}

/** A row with the file's name, which opens to its preview. */
export function fileRow(file, { open, label, more } = {}) {
  const tools = h("div", { class: "row tools" }, saveButton(file.path, () => file.read()), more);
  const body = h("div", { hidden: true });
  let loaded;
  function toggle() {
    body.hidden = !body.hidden;
    name.ariaExpanded = String(!body.hidden);
    loaded ??= preview(file, tools).catch(problem).then((view) => fill(body, view));
  }
  const name = button([label ?? file.path, " ", h("span", { class: "quiet" }, size(file.size))], toggle,
    { class: "name", "aria-expanded": "false" });
  if (open) toggle();
  return h("li", { class: "file" }, h("div", { class: "row spread" }, name, tools), body);
}
