// Builds a form from a JSON Schema. The gateway alone judges the input, so the two never disagree.
//
// A field is { element, read(path, reading) }. `read` gives its value, or undefined if it is left
// out. It notes in `reading` how to show an error at that path, and what it could not read.

import { button, fill, h } from "../dom.js";
import { typeOf } from "../text/json.js";
import { choice, json, number, text, TYPED, words } from "./editors.js";
import { fieldOf, labelOf, rules, typeName, typesOf } from "./schema.js";

let ids = 0;

function record(schema, value, { required }) {
  const given = new Map(Object.entries(value ?? {}));
  const names = new Set([...Object.keys(schema.properties), ...given.keys()]);
  const fields = [...names].map((name) => {
    const declared = fieldOf(schema, name) ?? {};
    const about = { name, label: declared.title ?? labelOf(name), required: schema.required?.includes(name) };
    return [name, field(declared, given.get(name), about)];
  });
  const read = (path, reading) => {
    const entries = fields
      .map(([name, each]) => [name, each.read([...path, name], reading)])
      .filter(([, each]) => each !== undefined);
    return entries.length || required || value ? Object.fromEntries(entries) : undefined;
  };
  return { group: fields.map(([, each]) => each.element), read };
}

/** Rows that can be added and removed. `make` turns an entry into a row's fields. */
function rows(label, entries, make) {
  const all = new Set();
  const body = h("div", { class: "rows" });
  const changed = () => body.dispatchEvent(new Event("input", { bubbles: true }));
  const more = button("Add", () => add().querySelector("input, textarea, select, button").focus(),
    { "aria-label": `Add to ${label}` });
  function add(entry) {
    const fields = make(entry);
    const remove = () => {
      all.delete(fields);
      element.remove();
      more.focus();
      changed();
    };
    const element = h("div", { class: "item" },
      h("div", {}, fields.map((each) => each.element)),
      button("×", remove, { "aria-label": `Remove from ${label}` }));
    all.add(fields);
    return body.appendChild(element);
  }
  for (const entry of entries) add(entry);
  return { group: [body, more], all };
}

/** A row that was added and left empty is left out. */
function list(schema, value, { label, required }) {
  const { group, all } = rows(label, value ?? schema.default ?? [],
    (item) => [field(schema.items ?? {}, item, { label: `${label} item` })]);
  const read = (path, reading) => {
    const values = [];
    for (const [item] of all) {
      const found = item.read([...path, values.length], reading);
      if (found !== undefined) values.push(found);
    }
    return values.length || required || value || schema.default?.length ? values : undefined;
  };
  return { group, read };
}

function map(schema, value, { label, required }) {
  const values = schema.additionalProperties;
  const { group, all } = rows(label, Object.entries(value ?? {}), ([key, item] = []) => [
    field({ type: "string" }, key, { label: "Name", required: true }),
    field(values, item, { name: "content", label: "Content", required: true }),
  ]);
  const read = (path, reading) => {
    const entries = new Map();
    for (const [name, content] of all) {
      const key = name.read([], { blames: new Map() }) ?? "";
      const found = content.read([...path, key], reading);
      if (!key && found === undefined) continue;
      if (entries.has(key)) reading.problems.push({ field: path.join("."), message: `names ${key} twice` });
      entries.set(key, found ?? (typesOf(values)[0] === "string" ? "" : null));
    }
    return entries.size || required || value ? Object.fromEntries(entries) : undefined;
  };
  return { group, read };
}

const MOST_ROWS = 200;

/** JSON is the editor for whatever the others cannot hold, such as an example meant to fail. */
function editorFor(schema, value) {
  const type = typesOf(schema)[0]?.replace("integer", "number");
  const isTyped = value?.[TYPED] !== undefined;
  if (schema.asLine && (isTyped || (value ?? []).every?.((word) => typeof word === "string"))) return words;
  if (isTyped) return type === "number" ? number : json;
  if (schema.enum || type === "boolean") return choice;
  if (value !== undefined && typeOf(value) !== type) return json;
  if (type !== "string" && Object.keys(value ?? {}).length > MOST_ROWS) return json;
  if (type === "object" && schema.properties) return record;
  if (type === "object" && typeOf(schema.additionalProperties) === "object") return map;
  return { string: text, number, array: list }[type] ?? json;
}

function field(schema, value, about, editor = editorFor(schema, value)) {
  const id = `field-${++ids}`;
  const error = h("p", { class: "error", id: `${id}-error` });
  const blame = (message) => {
    fill(error, message && [error.textContent, ` ${about.label} ${message.replace(/\.$/, "")}.`]);
    target.ariaInvalid = message ? "true" : null;
  };
  const { control, group, beside, read } = editor(schema, value, { ...about, blame });
  const isPlain = [choice, words, text].includes(editor);
  const facts = [!isPlain && typeName(schema), ...rules(schema), about.required && "required"];
  const kind = h("span", { class: "facts" }, facts.filter(Boolean).join(" · "));
  const description = h("p", { class: "quiet", id: `${id}-about` }, schema.description);
  const element = control
    ? h("div", { class: "field" }, h("label", { for: id }, about.label), kind, description, control, beside, error)
    : h("fieldset", { class: "field", tabindex: -1 },
      h("legend", {}, h("span", {}, about.label), kind), description, group, error);
  const target = control ?? element;
  target.id = id;
  target.setAttribute("aria-describedby", `${description.id} ${error.id}`);
  element.addEventListener("input", () => blame(null));
  return {
    element,
    read(path, reading) {
      target.dataset.path = path.join(".");
      reading.blames.set(target.dataset.path, blame);
      try {
        return read(path, reading);
      } catch ({ message }) {
        reading.problems.push({ field: target.dataset.path, message });
        return { [TYPED]: control.value };
      }
    },
  };
}

export function inputForm(schema, value, asJson) {
  const root = field(schema, value, { label: "Input", required: true }, asJson ? json : undefined);
  let blames = new Map();
  root.element.classList.add("root");
  return {
    element: root.element,
    /** Gives the input, which is only a draft if there are problems. */
    read() {
      const reading = { blames: (blames = new Map()), problems: [] };
      return { input: root.read([], reading) ?? {}, problems: reading.problems };
    },
    /** Shows each problem at its field, or at the nearest one around it. */
    blame(problems) {
      for (const blame of blames.values()) blame(null);
      for (const { field: path, message } of problems) {
        const parts = path.split(".");
        while (!blames.has(parts.join("."))) parts.pop();
        const nearest = parts.join(".");
        blames.get(nearest)(nearest === path ? message : `has a fault: ${path} ${message}`);
      }
    },
  };
}
