// Says in words what a JSON Schema asks for.

export const typesOf = (schema) =>
  [schema.type ?? schema.anyOf?.flatMap(typesOf) ?? []].flat().filter((type) => type !== "null");

export function typeName(schema) {
  const name = typesOf(schema).join(" or ") || "any";
  return name === "array" && schema.items ? `list of ${typeName(schema.items)}` : name;
}

const RULES = {
  minimum: (n) => `≥ ${n}`,
  exclusiveMinimum: (n) => `> ${n}`,
  maximum: (n) => `≤ ${n}`,
  exclusiveMaximum: (n) => `< ${n}`,
  multipleOf: (n) => `a multiple of ${n}`,
  minLength: (n) => `length ≥ ${n}`,
  maxLength: (n) => `length ≤ ${n}`,
  minItems: (n) => `items ≥ ${n}`,
  maxItems: (n) => `items ≤ ${n}`,
  format: (name) => name,
  pattern: (text) => `matches ${text}`,
};

export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const rules = (schema) =>
  Object.keys(RULES).filter((key) => key in schema).map((key) => RULES[key](plain(schema[key])));
