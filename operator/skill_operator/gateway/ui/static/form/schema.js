// Says in words what a JSON Schema asks for.

const TYPE_NAMES = { string: "text", integer: "whole number", boolean: "yes or no", array: "list" };

export const typesOf = (schema) =>
  [schema.type ?? schema.anyOf?.flatMap(typesOf) ?? []].flat().filter((type) => type !== "null");

export const typeName = (schema) =>
  typesOf(schema).map((type) => TYPE_NAMES[type] ?? type).join(" or ") || "anything";

const RULES = {
  minimum: (n) => `at least ${n}`,
  exclusiveMinimum: (n) => `more than ${n}`,
  maximum: (n) => `at most ${n}`,
  exclusiveMaximum: (n) => `less than ${n}`,
  multipleOf: (n) => `a multiple of ${n}`,
  minLength: (n) => `${n} or more characters`,
  maxLength: (n) => `up to ${n} characters`,
  minItems: (n) => `${n} or more items`,
  maxItems: (n) => `up to ${n} items`,
  format: (name) => (name === "date" ? "a date as YYYY-MM-DD" : name),
};

export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const rules = (schema) =>
  Object.keys(RULES).filter((key) => key in schema).map((key) => RULES[key](plain(schema[key])));

/** Turns a field's name, such as annual_rate, into a label. */
export const labelOf = (name) =>
  name.replace(/(?<=[^_])_(?=[^_])/g, " ").replace(/^[a-z](?![A-Z])/, (first) => first.toUpperCase());

/** The schema of an object's field, if it declares one. */
export const fieldOf = (schema, name) =>
  Object.hasOwn(schema?.properties ?? {}, name) ? schema.properties[name] : undefined;
