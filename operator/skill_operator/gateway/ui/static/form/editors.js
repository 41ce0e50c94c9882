// The editors of single values. Each gives { control, read } and perhaps elements to put `beside`.
//
// `read` gives undefined for a value that is left out, and throws an Error for one that it cannot
// read. Such text is kept in a draft as { [TYPED]: text }, which each editor takes back.

import { button, fill, h } from "../dom.js";
import { asBase64, chooser, onDrop } from "../files/transfer.js";
import { parseTyped, pretty } from "../text/json.js";
import { count, readNumber, size } from "../text/numbers.js";
import { joinWords, splitWords } from "../text/words.js";
import { plain, typesOf } from "./schema.js";

export const TYPED = "\0typed";
const FORMATS = { date: "YYYY-MM-DD", time: "14:30:00Z", "date-time": "YYYY-MM-DDT14:30:00Z" };
const LONGEST_SHOWN = 100_000;
const LARGEST_INPUT = 4 * 2 ** 20;

const shown = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : plain(value));
const hint = (schema) => ("default" in schema ? shown(schema.default) : null);

export function choice(schema, value, { required }) {
  const options = [...(schema.enum ?? [true, false])];
  let chosen = options.findIndex((option) => pretty(option) === pretty(value));
  if (chosen < 0 && value !== undefined) chosen = options.push(value) - 1;
  if (required && options.length === 1) chosen = 0;
  const control = h("select", {},
    h("option", { value: "" }, "default" in schema ? `default (${hint(schema)})` : "—"),
    options.map((option, at) => h("option", { value: at, selected: at === chosen }, shown(option))));
  return { control, read: () => options[control.value] };
}

async function contentOf(file, wantsBase64) {
  if (file.size * (wantsBase64 ? 4 / 3 : 1) > LARGEST_INPUT) {
    throw new Error(`cannot take ${file.name}, which has ${size(file.size)}. A whole input holds 4 MiB`);
  }
  if (wantsBase64) return asBase64(file);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`cannot take ${file.name}, which is not UTF-8 text. Save it as plain text in UTF-8`);
  }
}

export function text(schema, value, { name, blame }) {
  const control = h("textarea", { rows: 1, placeholder: hint(schema) ?? FORMATS[schema.format] });
  const note = h("span", { class: "quiet" });
  let untouched;

  // A textarea changes line ends, and is slow with a long text. So the value is held beside it.
  function hold(content) {
    const isLong = content?.length > LONGEST_SHOWN;
    control.value = isLong ? `${content.slice(0, 500)}…` : content ?? "";
    [value, untouched, control.readOnly] = [content, control.value, isLong];
    fill(note, isLong && [`It holds ${count(content.length, "character")}. `, button("Clear", () => load(), { class: "link" })]);
  }

  async function load([chosen] = []) {
    try {
      hold(chosen && await contentOf(chosen.file, /base64/i.test(name) || schema.format === "byte"));
      control.dispatchEvent(new Event("input", { bubbles: true }));
    } catch (error) {
      blame(error.message);
    }
  }

  hold(value);
  const isShort = schema.isWord || schema.default || schema.maxLength < 1000 || (schema.format && schema.format !== "byte") || !name;
  if (!isShort) onDrop(control, load);
  // Empty means left out, unless it began as an empty string.
  const read = () => (control.value === untouched ? value : control.value || undefined);
  const fromFile = !isShort && chooser("Read from a file", load, { class: "link", "aria-label": `Read ${name} from a file` });
  return { control, read, beside: h("div", { class: "row beside" }, note, fromFile) };
}

export function number(schema, value) {
  const control = h("input", { placeholder: hint(schema), value: value?.[TYPED] ?? pretty(value) });
  const isWhole = typesOf(schema)[0] === "integer";
  return { control, read: () => (control.value.trim() ? readNumber(control.value, isWhole) : undefined) };
}

/** A script's arguments, typed as one line. It shows how the line is split. */
export function words(schema, value) {
  const control = h("textarea", { rows: 1, class: "code line", spellcheck: "false", autocapitalize: "off" },
    value?.[TYPED] ?? joinWords(value ?? []));
  const beside = h("div", { class: "row words" });
  const read = () => {
    fill(beside);
    const found = splitWords(control.value);
    fill(beside, found.length > 1 && found.slice(0, 50).map((word) => h("code", {}, word || '""')));
    return found.length ? found : undefined;
  };
  return { control, read, beside };
}

export function json(schema, value) {
  const placeholder = "default" in schema ? JSON.stringify(schema.default) : "JSON";
  const control = h("textarea", { class: "code", spellcheck: "false", placeholder }, value?.[TYPED] ?? pretty(value));
  const read = () => {
    try {
      return control.value.trim() ? parseTyped(control.value) : undefined;
    } catch (error) {
      throw new Error(`is not JSON: ${error.message}`);
    }
  };
  return { control, read };
}
