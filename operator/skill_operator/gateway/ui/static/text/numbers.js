// Reads a number as people type it, and writes sizes and times as they read them.

import { parse } from "./json.js";

const PLAIN = /^([-+]?)(\d*)(?:\.(\d*))?(e[-+]?\d+)?$/i;

/** Gives the number with all its digits. Throws an Error that says what to type instead. */
export function readNumber(typed, isWhole) {
  let text = typed.trim().replace(/\s+/g, " ").replace("−", "-")
    .replace(/[＋-９]/g, (wide) => wide.normalize("NFKC"));
  // Both marks group thousands somewhere. Nobody writes a fraction as 250.000, but 3.625 is one.
  const [, thousands, mark, rest] = /^([-+]?[1-9]\d{0,2})([.,])(\d{3})$/.exec(text) ?? [];
  if (mark && (isWhole ? mark === "." : mark === "," || rest.endsWith("0"))) {
    const fraction = !isWhole && `${thousands}.${rest}`.replace(/\.?0+$/, "");
    throw new Error(`could be read in two ways. Type ${thousands}${rest}${fraction ? ` or ${fraction}` : ""}`);
  }
  const separator = /^[-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?$/.exec(text)?.[1];
  if (separator && mark !== ".") text = text.replaceAll(separator, "");
  text = text.replace(/^([-+]?\d*),(\d+)$/, "$1.$2");
  const [, sign, whole, fraction, exponent = ""] = PLAIN.exec(text) ?? [];
  if (!whole && !fraction) {
    throw new Error(isWhole ? "must be a whole number, such as 12" : "must be a number, such as 12 or 0.5");
  }
  const digits = whole.replace(/^0+/, "") || "0";
  return parse(`${sign.replace("+", "")}${digits}${fraction ? `.${fraction}` : ""}${exponent}`);
}

export function size(bytes) {
  if (bytes < 1000) return count(bytes, "byte");
  const power = Math.min(3, Math.floor(Math.log10(bytes) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["kB", "MB", "GB"][power - 1]}`;
}

export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
