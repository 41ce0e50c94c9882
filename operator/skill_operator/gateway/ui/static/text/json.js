// JSON that keeps every digit. JavaScript's numbers would round an id past 2^53, or a price.

/** A number's digits and exponent, the same however it is written. */
function normal(text) {
  const [, sign, whole, fraction = "", exponent = 0] = /^(-?)(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(text);
  const digits = (whole + fraction).replace(/^0+/, "");
  return digits && `${sign}${digits.replace(/0+$/, "")}e${digits.length - fraction.length + +exponent}`;
}

const isExact = (value, source) => Number.isFinite(value) && normal(String(value)) === normal(source);

export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && !isExact(value, context.source)
      ? JSON.rawJSON(context.source)
      : value);

/** Parses what a person typed. Of a key that is there twice, JSON.parse would silently keep the last. */
export function parseTyped(text) {
  const [value, objects] = [parse(text), []];
  for (const [token, key, colon] of text.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g)) {
    if (token === "{") objects.push(new Set());
    if (token === "}") objects.pop();
    if (colon && objects.at(-1).size === objects.at(-1).add(JSON.parse(key)).size) {
      throw new Error(`the key ${key} is there twice`);
    }
  }
  return value;
}

export const pretty = (value) => JSON.stringify(value, null, 2);

export function typeOf(value) {
  if (JSON.isRawJSON?.(value)) return "number";
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}
