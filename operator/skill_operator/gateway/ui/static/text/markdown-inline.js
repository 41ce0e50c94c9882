// Turns the Markdown inside a paragraph into elements: code, emphasis and links.

import { h } from "../dom.js";

const DEEPEST = 30;
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" };
// Each span has a longest length, so that an opening mark with no end costs little.
const INSIDE = "((?:`[^`]{0,300}`|\\\\.|[^`\\\\]){1,1000}?)";
const wrapped = (tag) => ([, text], context) => h(tag, {}, inline(text, context));

const SPANS = [
  [/\\([!-/:-@[-`{-~])/, ([, character]) => character],
  [/(?: {2}|\\)\n|<br ?\/?>/, () => h("br")],
  [/&(amp|lt|gt|quot|nbsp);/, ([, name]) => ENTITIES[name]],
  [/&#([1-9]\d{1,4});/, ([, number]) => String.fromCodePoint(number)],
  [/(?<!`)(`{1,20})(?!`)(.{1,2000}?)(?<!`)\1(?!`)/, ([, , code]) => h("code", {}, code.replace(/^ (.+) $/s, "$1"))],
  [/!?\[((?:[^[\]]|\[[^[\]]{0,200}\]){0,500})\]\( *(?:<([^<>]{0,2000})>|((?:[^\s()]|\([^\s()]{0,200}\)){0,2000}))(?: +["'][^\n]{0,300}?["'])? *\)/,
    ([, text, bracketed, bare], context) => link(bracketed ?? bare, text, context)],
  [/!?\[([^[\]]{1,500})\](?:\[([^[\]]{0,200})\])?/, ([, text, label], context) => {
    const target = context.definitions.get((label || text).toLowerCase());
    return target && link(target, text, context);
  }],
  [/<((?:https?|mailto):[^\s<>]{1,2000})>|\b(https?:\/\/[^\s<>`*]{0,2000}[\w/#=-])/,
    ([, bracketed, bare], context) => link(bracketed ?? bare, "", context)],
  [`\\*\\*(?=\\S)${INSIDE}(?<=\\S)\\*\\*(?!\\*)`, wrapped("strong")],
  [`(?<!\\w)__(?=\\S)${INSIDE}(?<=\\S)__(?!\\w)`, wrapped("strong")],
  [`\\*(?=[^\\s*])${INSIDE}(?<=[^\\s*])\\*(?!\\*)`, wrapped("em")],
  [`(?<!\\w)_(?=[^\\s_])${INSIDE}(?<=\\S)_(?!\\w)`, wrapped("em")],
  [`~~(?=\\S)${INSIDE}(?<=\\S)~~`, wrapped("del")],
].map(([pattern, view]) => [new RegExp(pattern, "ys"), view]);

function toAnchor(anchor) {
  return (event) => {
    event.preventDefault();
    const headings = event.target.closest(".document").querySelectorAll("[data-anchor]");
    [...headings].find(({ dataset }) => [dataset.anchor, encodeURI(dataset.anchor)].includes(anchor))
      ?.scrollIntoView();
  };
}

/** An image becomes a link too, so that reading a document sends no request to another site. */
function link(target, text, context) {
  const label = text ? inline(text, { ...context, inLink: true }) : target;
  if (context.inLink) return label;
  if (/^(?:https?:\/\/|mailto:)/i.test(target)) {
    return h("a", { href: target, target: "_blank", rel: "noopener noreferrer", title: target }, label);
  }
  if (target.startsWith("#")) return h("a", { href: location.hash, onclick: toAnchor(target.slice(1)) }, label);
  const href = context.linkTo(target);
  return href ? h("a", { href }, label) : h("span", { title: target }, label);
}

export function inline(text, outer) {
  if (outer.depth > DEEPEST) return text;
  const [context, parts, mark] = [{ ...outer, depth: outer.depth + 1 }, [], /[\\<&`![*_~]| {2}\n|http/g];
  let done = 0;
  while (true) {
    const start = mark.exec(text)?.index;
    if (start === undefined) return [...parts, text.slice(done)];
    for (const [pattern, view] of SPANS) {
      pattern.lastIndex = start;
      const found = pattern.exec(text);
      const span = found && view(found, context);
      if (!span) continue;
      parts.push(text.slice(done, start), span);
      done = mark.lastIndex = start + found[0].length;
      break;
    }
  }
}
