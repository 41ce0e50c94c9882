// Moves data between the page and the person's computer: choosing, dropping, saving and copying.

import { button, fill, h, problem } from "../dom.js";

/** A button that opens the file dialog. `onFiles` gets a list of { path, file }. */
export function chooser(label, onFiles, attributes, multiple = false) {
  const input = h("input", { type: "file", hidden: true, multiple });
  input.addEventListener("input", (event) => event.stopPropagation());
  input.addEventListener("change", () => {
    if (input.files.length) onFiles([...input.files].map((file) => ({ path: file.name, file })));
    input.value = "";
  });
  return [button(label, () => input.click(), attributes), input];
}

const settled = (start) => new Promise(start);

async function filesIn(entry) {
  if (entry.isFile) return { path: entry.fullPath.slice(1), file: await settled(entry.file.bind(entry)) };
  const [reader, entries] = [entry.createReader(), []];
  for (let some; (some = await settled(reader.readEntries.bind(reader))).length;) entries.push(...some);
  return (await Promise.all(entries.map(filesIn))).flat();
}

/** Makes the element take dropped files, and the files in dropped folders. */
export function onDrop(element, onFiles) {
  const on = (type, isOver, then) => element.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    element.classList.toggle("dropping", isOver);
    then?.(event.dataTransfer);
  });
  on("dragover", true);
  on("dragleave", false);
  on("drop", false, async ({ items }) => {
    const found = [...items].filter((item) => item.kind === "file").map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesIn(entry) : { path: file.name, file };
    });
    const files = (await Promise.all(found)).flat();
    if (files.length) onFiles(files);
  });
}

export const asDataUrl = (blob) => settled((resolve, reject) => {
  const reader = new FileReader();
  Object.assign(reader, { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
  reader.readAsDataURL(blob);
});

export const asBase64 = async (blob) => (await asDataUrl(new Blob([blob]))).split(",")[1] ?? "";

export const fromBase64 = (text) =>
  new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);

/** A button whose action may take a while. It says how that went. */
export function action(label, name, act, done = label) {
  const trouble = h("span");
  const element = button(label, async () => {
    fill(trouble);
    fill(element, `${label}…`);
    try {
      await act();
      fill(element, done);
      setTimeout(() => fill(element, label), 2000);
    } catch (failure) {
      fill(element, label);
      fill(trouble, problem(failure));
    }
  }, { class: "chip", "aria-label": `${label} ${name}` });
  return [element, trouble];
}

/** `content` gives text or a Blob, or a promise of one. */
export const saveButton = (path, content, name = path) => action("Save", name, async () => {
  const href = URL.createObjectURL(new Blob([await content()], { type: "application/octet-stream" }));
  h("a", { href, download: path.split("/").pop() }).click();
  URL.revokeObjectURL(href);
});

export const copyButton = (name, content) => action("Copy", name, async () => {
  const text = await content();
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page that came over plain HTTP has only the older way.
  const put = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", put);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", put);
  if (!copied) throw new Error("The browser refused to copy it. Save it instead.");
}, "Copied");
