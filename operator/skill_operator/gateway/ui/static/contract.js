// A skill's contract, its instructions and its files.

import * as api from "./api.js";
import { button, card, download, fill, h, pre, problem, table } from "./dom.js";
import { plain, rules, typeName } from "./schema.js";

const PREVIEW_BYTES = 200_000;

function fieldRows(schema, prefix = "") {
  if (schema.items) return fieldRows(schema.items, prefix.replace(/\.$/, "[]."));
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const facts = [
      schema.required?.includes(name) && "required",
      field.enum && `one of ${field.enum.map(plain).join(", ")}`,
      ...rules(field),
      "default" in field && `default ${JSON.stringify(field.default)}`,
    ];
    const notes = [field.description, h("p", { class: "quiet" }, facts.filter(Boolean).join(" · "))];
    return [[h("code", {}, prefix + name), typeName(field), notes], ...fieldRows(field, `${prefix}${name}.`)];
  });
}

const prose = (title, text) => text && [h("h3", {}, title), h("p", { class: "prose" }, text)];
const listing = (title, headings, rows) =>
  rows.length > 0 && [h("h3", {}, title), table(headings, rows)];

export const contract = (skill) =>
  card("Contract",
    prose("When to use it", skill.when_to_use),
    prose("When not to", skill.when_not_to_use),
    listing("Inputs", ["Field", "Type", "Notes"], fieldRows(skill.input_schema)),
    listing("Outputs", ["Field", "Type", "Notes"], fieldRows(skill.output_schema ?? {})),
    listing("Errors", ["Code", "Meaning", "What to do"],
      Object.entries(skill.errors).map(([code, { meaning, hint }]) => [h("code", {}, code), meaning, hint])),
    h("p", { class: "quiet" },
      h("code", {}, `POST /v1/skills/${skill.name}`), ` may run for ${skill.timeout_seconds} s.`));

function fileView(skill, path) {
  const body = h("div");
  async function ontoggle({ target }) {
    if (!target.open) return;
    try {
      const blob = await api.file(skill.name, path);
      const text = blob.size <= PREVIEW_BYTES ? await blob.text() : null;
      fill(body, text && !text.includes("\0") && pre(text),
        button(`Save (${blob.size} bytes)`, () => download(path, blob)));
    } catch (failure) {
      fill(body, problem(failure));
    }
  }
  return h("details", { ontoggle }, h("summary", {}, h("code", {}, path)), body);
}

export const documents = (skill) =>
  card("Documents",
    h("details", { open: skill.shape !== "typed" },
      h("summary", {}, "Instructions"), pre(skill.instructions)),
    skill.files.map((path) => fileView(skill, path)));
