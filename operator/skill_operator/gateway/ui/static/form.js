// Builds a form from a JSON Schema. The gateway alone judges the input, so the two never disagree.
//
// A field is { element, read(path, seen) }. `read` gives its value, or undefined if it is left
// out, and notes in `seen` how to show an error at that path.

import { button, fill, h } from "./dom.js";
import { parse, pretty, typeOf } from "./json.js";
import { plain, rules, typeName, typesOf } from "./schema.js";

let ids = 0;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;
const invalid = (field, message) =>
  ({ message: "Nothing was sent.", details: [{ field: field.join("."), message }] });
const hint = (schema) => ("default" in schema ? plain(schema.default) : null);

function choice(schema, value) {
  const options = [...(schema.enum ?? [true, false])];
  let chosen = options.findIndex((option) => pretty(option) === pretty(value));
  if (chosen < 0 && value !== undefined) chosen = options.push(value) - 1;
  const control = h("select", {},
    h("option", { value: "" }, "default" in schema ? `default (${hint(schema)})` : "—"),
    options.map((option, at) => h("option", { value: at, selected: at === chosen }, plain(option))));
  return { control, read: () => options[control.value] };
}

function text(schema, value) {
  const control = h("textarea", { rows: 1, placeholder: hint(schema) }, value);
  // Empty means left out, unless it began as an empty string.
  return { control, read: () => control.value || (value === "" ? "" : undefined) };
}

function number(schema, value) {
  const control = h("input", { placeholder: hint(schema), value: pretty(value) });
  const read = () => {
    const typed = control.value.trim();
    return NUMBER.test(typed) ? parse(typed) : typed || undefined;
  };
  return { control, read };
}

function json(schema, value) {
  const placeholder = "default" in schema ? JSON.stringify(schema.default) : "JSON";
  const control = h("textarea", { class: "code", spellcheck: "false", placeholder }, pretty(value));
  const read = (path) => {
    try {
      return control.value.trim() ? parse(control.value) : undefined;
    } catch (error) {
      throw invalid(path, `is not JSON: ${error.message}`);
    }
  };
  return { control, read };
}

function record(schema, value, required) {
  const given = new Map(Object.entries(value ?? {}));
  const names = new Set([...Object.keys(schema.properties), ...given.keys()]);
  const fields = [...names].map((name) => [
    name,
    field(name, schema.properties[name] ?? {}, given.get(name), schema.required?.includes(name)),
  ]);
  const read = (path, seen) => {
    const entries = fields
      .map(([name, each]) => [name, each.read([...path, name], seen)])
      .filter(([, each]) => each !== undefined);
    return entries.length || required || value ? Object.fromEntries(entries) : undefined;
  };
  return { group: fields.map(([, each]) => each.element), read };
}

/** Rows that can be added and removed. `make` turns an entry into { elements, ...anything }. */
function rows(name, entries, make) {
  const all = new Set();
  const body = h("div", { class: "rows" });
  const more = button("Add", () => add().querySelector("input, textarea, select, button").focus(),
    { "aria-label": `Add to ${name}` });
  function add(entry) {
    const row = make(entry);
    const remove = () => {
      all.delete(row);
      element.remove();
      more.focus();
    };
    const element = h("div", { class: "item" },
      h("div", {}, row.elements), button("×", remove, { "aria-label": `Remove from ${name}` }));
    all.add(row);
    return body.appendChild(element);
  }
  for (const entry of entries) add(entry);
  return { group: [body, more], all };
}

const blank = (schema) => (typesOf(schema)[0] === "string" && !schema.enum ? "" : undefined);

function list(schema, value, required, name) {
  const items = schema.items ?? {};
  const { group, all } = rows(name, value ?? schema.default ?? [], (item = blank(items)) => {
    const { element, read } = field(`${name} item`, items, item, true);
    return { elements: element, read };
  });
  const read = (path, seen) => {
    const values = [...all].map((row, at) => row.read([...path, at], seen));
    if (values.includes(undefined)) throw invalid([...path, values.indexOf(undefined)], "is empty");
    return values.length || required || value || schema.default?.length ? values : undefined;
  };
  return { group, read };
}

function map(schema, value, required, name) {
  const values = schema.additionalProperties;
  const { group, all } = rows(name, Object.entries(value ?? {}), ([key, item] = ["", blank(values)]) => {
    const pair = [field("name", { type: "string" }, key, true), field("content", values, item, true)];
    return { elements: pair.map((each) => each.element), pair };
  });
  const read = (path, seen) => {
    const entries = new Map();
    for (const { pair } of all) {
      const key = pair[0].read([], new Map());
      if (entries.has(key)) throw invalid(path, `names ${key} twice`);
      entries.set(key, pair[1].read([...path, key], seen));
    }
    return entries.size || required || value ? Object.fromEntries(entries) : undefined;
  };
  return { group, read };
}

/** JSON is the editor for whatever the others cannot hold, such as an example meant to fail. */
function editorFor(schema, value) {
  const type = typesOf(schema)[0]?.replace("integer", "number");
  if (schema.enum || type === "boolean") return choice;
  if (value !== undefined && typeOf(value) !== type) return json;
  if (type === "object" && schema.properties) return record;
  if (type === "object" && typeOf(schema.additionalProperties) === "object") return map;
  return { string: text, number, array: list }[type] ?? json;
}

function field(name, schema, value, required, editor = editorFor(schema, value)) {
  const id = `field-${++ids}`;
  const { control, group, read } = editor(schema, value, required, name);
  const error = h("p", { class: "error", id: `${id}-error` });
  const facts = [typeName(schema), required && "required", ...rules(schema)].filter(Boolean);
  const about = h("p", { class: "quiet", id: `${id}-about` }, schema.description);
  const kind = h("span", { class: "facts" }, facts.join(" · "));
  const element = control
    ? h("div", { class: "field" }, h("label", { for: id }, name), kind, about, control, error)
    : h("fieldset", { class: "field", tabindex: -1 },
      h("legend", {}, h("span", {}, name), kind), about, group, error);
  const target = control ?? element;
  target.id = id;
  target.setAttribute("aria-describedby", `${about.id} ${error.id}`);
  const blame = (message) => {
    fill(error, message && [error.textContent, " ", message]);
    target.ariaInvalid = message ? "true" : null;
  };
  return {
    element,
    read(path, seen) {
      seen.set(path.join("."), blame);
      return read(path, seen);
    },
  };
}

export function inputForm(schema, value, asJson) {
  const root = field("Input", schema, value, true, asJson ? json : undefined);
  const seen = new Map();
  root.element.classList.add("root");
  return {
    element: root.element,
    read() {
      for (const blame of seen.values()) blame(null);
      seen.clear();
      return root.read([], seen) ?? {};
    },
    /** Shows each problem at its field, or at the nearest one around it. */
    blame(details) {
      for (const { field: path, message } of details) {
        const parts = path.split(".");
        while (!seen.has(parts.join("."))) parts.pop();
        const nearest = parts.join(".");
        seen.get(nearest)(nearest === path ? message : `${path}: ${message}`);
      }
      root.element.parentNode?.querySelector("[aria-invalid]")?.focus();
    },
  };
}
