// Shows a skill's contract: when to use it, and its inputs, outputs and errors.

import { card, disclosure, h, quiet, table } from "../dom.js";
import { plain, rules, typeName } from "../form/schema.js";

function fieldRows(schema, prefix = "") {
  if (schema.items) return fieldRows(schema.items, prefix.replace(/\.$/, "[]."));
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const facts = [
      typeName(field),
      schema.required?.includes(name) && "required",
      field.enum && `one of ${field.enum.map(plain).join(", ")}`,
      ...rules(field),
      field.pattern && `matches ${field.pattern}`,
      "default" in field && `default ${JSON.stringify(field.default)}`,
    ];
    const notes = [field.description, quiet(facts.filter(Boolean).join(" · "))];
    return [[h("code", {}, prefix + name), notes], ...fieldRows(field, `${prefix}${name}.`)];
  });
}

const prose = (title, text) => text && [h("h3", {}, title), h("p", { class: "prose" }, text)];
const listing = (title, headings, rows) => rows.length > 0 && disclosure(title, () => table(headings, rows));

export const contract = (skill) =>
  card("Contract",
    prose("When to use it", skill.when_to_use),
    prose("When not to", skill.when_not_to_use),
    listing("Inputs", ["Field", "Notes"], fieldRows(skill.input_schema ?? {})),
    listing("Outputs", ["Field", "Notes"], fieldRows(skill.output_schema ?? {})),
    listing("Errors", ["Code", "Meaning"],
      Object.entries(skill.errors).map(([code, { meaning, hint }]) => [h("code", {}, code), [meaning, quiet(hint)]])),
    skill.input_schema && quiet(h("code", {}, `POST /v1/skills/${skill.name}`), ` may run for ${skill.timeout_seconds} s.`));
