// Builds elements. Strings become text nodes, so whatever a skill says stays text.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const pre = (text) => h("pre", { tabindex: 0 }, text);

export const card = (title, ...children) =>
  h("section", { class: "card", "aria-label": title }, h("h2", {}, title), children);

export const table = (headings, rows) =>
  h("div", { class: "scrolls" }, h("table", {},
    h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)))))));

export const problem = ({ error, message, hint }) =>
  h("div", { class: "problem", role: "alert" },
    error && h("code", {}, error), h("p", {}, message), hint && h("p", { class: "quiet" }, hint));

/** A modal question. Resolves to whether the person chose `verb`. */
export function ask(title, verb, ...children) {
  const dialog = h("dialog", { "aria-label": title });
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  fill(dialog, h("form", { onsubmit }, h("h2", {}, title), children,
    h("div", { class: "row" },
      button("Cancel", () => dialog.close()), h("button", { class: "primary" }, verb))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

export function download(path, bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: path.split("/").pop() }).click();
  URL.revokeObjectURL(href);
}
