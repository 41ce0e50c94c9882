// Shows JSON as labelled values, lists and tables.

import { h, inSteps, pre, quiet, table } from "../dom.js";
import { copyButton } from "../files/transfer.js";
import { fieldOf, labelOf } from "../form/schema.js";
import { pretty, typeOf } from "../text/json.js";
import { count } from "../text/numbers.js";

const DEEPEST = 6;
const MOST_COLUMNS = 100;
const LONG_TEXT = 200;
const LONGEST_SHOWN = 20_000;

const isObject = (value) => typeOf(value) === "object";
const isShort = (value) => !["object", "array"].includes(typeOf(value)) && !/\n|.{30}/s.test(JSON.stringify(value));
const none = (word) => h("span", { class: "quiet" }, word);

/** A field that the contract names gets a label. Any other key is data, and stays as it is. */
function label(schema, key) {
  const field = fieldOf(schema, key);
  return field ? h("span", { title: field.description }, labelOf(key)) : key;
}

function text(value) {
  if (!value) return none("empty");
  if (value.length < LONG_TEXT) return h("span", { class: "prose" }, value);
  return [
    h("div", { class: "prose long", tabindex: 0 }, value.slice(0, LONGEST_SHOWN)),
    value.length > LONGEST_SHOWN && quiet(`It has ${count(value.length, "character")}. Copy it to get all.`),
    copyButton("this text", () => value),
  ];
}

/** The keys of objects that are alike enough to be the rows of one table. */
function columnsOf(items) {
  const keys = new Set();
  for (const item of items) {
    if (!isObject(item)) return null;
    for (const key of Object.keys(item)) keys.add(key);
  }
  return keys.size > 0 && keys.size <= MOST_COLUMNS ? [...keys] : null;
}

const cellsOf = (item, columns, schema, depth) =>
  columns.map((key) => Object.hasOwn(item, key) && values(item[key], fieldOf(schema, key), depth));

function array(items, schema, depth) {
  const columns = columnsOf(items);
  if (columns) {
    return table(columns.map((key) => label(schema, key)), items, (item) => cellsOf(item, columns, schema, depth), 20);
  }
  const list = items.every(isShort) ? h("ul", { class: "inline" }) : h("ol");
  return [list, inSteps(list, items, (item) => h("li", {}, values(item, schema, depth)), list.className ? 200 : 20)];
}

function object(value, schema, depth) {
  const entries = Object.entries(value);
  const columns = entries.length > 1 && !schema?.properties && columnsOf(Object.values(value));
  if (columns) return table(["", ...columns], entries, ([key, item]) => [key, ...cellsOf(item, columns, null, depth)]);
  const list = h("dl", { class: "values" });
  const row = ([key, item]) => {
    const isWide = typeOf(item) === "array" ? !item.every(isShort) : isObject(item) || item?.length >= LONG_TEXT;
    return h("div", { class: isWide && "wide" },
      h("dt", {}, label(schema, key)), h("dd", {}, values(item, fieldOf(schema, key), depth)));
  };
  return [list, inSteps(list, entries, row)];
}

export function values(value, schema, depth = 0) {
  const type = typeOf(value);
  if (type === "string") return text(value);
  if (type === "boolean") return value ? "yes" : "no";
  if (type === "number") return JSON.stringify(value);
  if (type === "null" || !Object.keys(value).length) return none("none");
  if (depth > DEEPEST) return pre(pretty(value).slice(0, LONGEST_SHOWN));
  return type === "array" ? array(value, schema?.items, depth + 1) : object(value, schema, depth + 1);
}
