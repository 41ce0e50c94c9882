// JSON that keeps every digit. JavaScript's numbers would round an id past 2^53.

export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && context
      ? JSON.rawJSON(context.source)
      : value);

export const pretty = (value) => JSON.stringify(value, null, 2);

export function typeOf(value) {
  if (JSON.isRawJSON?.(value)) return "number";
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}
