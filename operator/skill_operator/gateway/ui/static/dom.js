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
  element.replaceChildren();
  for (const child of present(children)) element.append(child);
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** An element that is drawn again only if its data changes, which keeps focus and selection. */
export function slot(attributes) {
  const element = h("div", attributes);
  let drawn;
  element.draw = (data, view) => {
    const text = JSON.stringify([data]);
    if (text !== drawn) fill(element, view());
    drawn = text;
  };
  return element;
}

export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const quiet = (...children) => h("p", { class: "quiet" }, children);

export const pre = (text) => h("pre", { tabindex: 0 }, text);

/** A section with a title. With nothing in it, it is left out. */
export const card = (title, ...children) => present(children).length > 0 &&
  h("section", { class: "card", "aria-label": title }, h("h2", {}, title), children);

/** Its content is made when it is first opened. */
export function disclosure(summary, content, open = false) {
  let made = false;
  const make = async () => {
    if (made) return;
    made = true;
    element.append(h("div", {}, await content()));
  };
  const element = h("details", { open, ontoggle: make }, h("summary", {}, summary));
  if (open) make();
  return element;
}

/** Puts the first items into `list`, and gives a button that adds more. */
export function inSteps(list, items, view, step = 50) {
  const more = button("", add, { class: "chip" });
  function add() {
    list.append(...items.slice(list.children.length, list.children.length + step).map(view));
    more.textContent = `Show more (${(items.length - list.children.length).toLocaleString()} left)`;
    more.hidden = list.children.length === items.length;
    step *= 2;
  }
  add();
  return !more.hidden && more;
}

export function table(headings, rows, cells = (row) => row, step = undefined) {
  const body = h("tbody");
  const more = inSteps(body, rows, (row) => h("tr", {}, cells(row).map((cell) => h("td", {}, cell))), step);
  const head = h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text))));
  return [h("div", { class: "scrolls" }, h("table", {}, headings.length > 0 && head, body)), more];
}

/** A message of several lines is a traceback or a list of faults, so its columns must line up. */
export const cause = (message) => (message.trim().includes("\n") ? pre(message) : h("p", {}, message));

export const problem = ({ error, message, hint }) =>
  h("div", { class: "problem", role: "alert" },
    cause(message), hint && quiet(hint), error && h("code", {}, error));

/** A modal question. Resolves to whether the person chose `verb`. Leaving the view is a no. */
export function ask({ title, verb, signal }, ...children) {
  if (signal?.aborted) return false;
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
  signal?.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}
