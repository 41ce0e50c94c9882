// Reads a number as people type it, and writes sizes and times as they read them.

import { parse } from "./json.js";

const PLAIN = /^([-+]?)(\d*)(?:\.(\d*))?(e[-+]?\d+)?$/i;

/** Gives the number with all its digits. Throws an Error that says what to type instead. */
export function readNumber(typed, isWhole) {
  let text = typed.trim().replace(/\s+/g, " ").replace("−", "-")
    .replace(/[＋-９]/g, (wide) => wide.normalize("NFKC"));
  if (!isWhole && /^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Error(`could mean ${text.replace(",", "")} or ${text.replace(",", ".")}. Type one of those`);
  }
  if (isWhole && /^[-+]?[1-9]\d{0,2}\.\d{3}$/.test(text)) {
    throw new Error(`must be a whole number with no point, such as ${text.replace(".", "")}`);
  }
  const separator = /^[-+]?[1-9]\d{0,2}([ ,'])\d{3}(?:\1\d{3})*(?:\.\d*)?$/.exec(text)?.[1];
  text = separator ? text.replaceAll(separator, "") : text.replace(/^([-+]?\d*),(\d+)$/, "$1.$2");
  const [, sign, whole, fraction, exponent = ""] = PLAIN.exec(text) ?? [];
  if (!whole && !fraction) {
    throw new Error(isWhole ? "must be a whole number, such as 12" : "must be a number, such as 12 or 0.5");
  }
  const digits = whole.replace(/^0+/, "") || "0";
  return parse(`${sign.replace("+", "")}${digits}${fraction ? `.${fraction}` : ""}${exponent}`);
}

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["bytes", "kB", "MB", "GB"][power]}`;
}

export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
