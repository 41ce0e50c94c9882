// Holds the person's files, which all skills in this tab share.
//
// They are in a workspace at the gateway. If the gateway has no storage, they stay in the tab's
// memory and are sent with each call.

import { workspaces } from "../gateway/api.js";
import { size } from "../text/numbers.js";
import { asBase64 } from "./transfer.js";

/** In base64, this much still fits a call's 4 MiB. */
const MOST_IN_MEMORY = 3_000_000;

export const changes = new EventTarget();
let inMemory = null;
let expired = false;
let turns = Promise.resolve();

const current = () => sessionStorage.getItem("workspace");
export const changed = () => changes.dispatchEvent(new Event("change"));

/** Changes take turns, so that two never make a workspace each and a call waits for its files. */
function inTurn(work) {
  const done = turns.then(work).finally(changed);
  turns = done.catch(() => {});
  return done;
}

/** A file as the page shows it. `read` gives a Blob: all of it, or at least the first `bytes`. */
export const heldFile = (path, blob) => ({ path, size: blob.size, read: async () => blob });

export const storedFile = (id, { path, size }) =>
  ({ path, size, read: (bytes) => workspaces.get(id, path, bytes < size ? bytes : null) });

export async function list() {
  if (inMemory) return { inMemory: true, files: [...inMemory].map(([path, blob]) => heldFile(path, blob)) };
  const id = current();
  if (!id) return { files: [], expired };
  try {
    const found = await workspaces.show(id);
    return { ...found, files: found.files.map((file) => ({ ...file, ...storedFile(id, file) })) };
  } catch (failure) {
    if (failure.kind !== "not_found") throw failure;
    if (id === current()) sessionStorage.removeItem("workspace");
    expired = true;
    return list();
  }
}

/** Resolves to the id of a workspace that exists, or to null if the gateway has no storage. */
async function ensure() {
  await list();
  if (inMemory || current()) return current();
  try {
    sessionStorage.setItem("workspace", (await workspaces.create()).id);
  } catch (failure) {
    if (failure.kind !== "no_storage") throw failure;
    inMemory = new Map();
  }
  return current();
}

function hold(path, file) {
  const others = [...inMemory].reduce((sum, [name, blob]) => sum + (name === path ? 0 : blob.size), 0);
  if (others + file.size > MOST_IN_MEMORY) {
    const hint = "For larger files, ask your platform team to set `storage` in the chart.";
    throw { message: `This gateway takes only ${size(MOST_IN_MEMORY)} of files in all.`, hint };
  }
  inMemory.set(path, file);
}

export const add = (files, onEach) => inTurn(async () => {
  const id = await ensure();
  for (const [at, { path, file }] of files.entries()) {
    onEach(path, at);
    try {
      await (id ? workspaces.put(id, path, file) : hold(path, file));
    } catch (failure) {
      const rest = at + 1 < files.length ? ", nor the files after it" : "";
      throw { hint: failure.hint, message: `${path} was not added${rest}: ${failure.message}` };
    }
  }
});

export const remove = (path) =>
  inTurn(() => (inMemory ? inMemory.delete(path) : workspaces.remove(current(), path)));

export const removeAll = () => inTurn(async () => {
  if (inMemory) return inMemory.clear();
  await workspaces.destroy(current());
  sessionStorage.removeItem("workspace");
});

export const open = (id) => inTurn(async () => {
  sessionStorage.setItem("workspace", (await workspaces.show(id)).id);
  expired = false;
});

/** Resolves to what a call needs to get the files: { workspace }, or else { files } for its input. */
export const forCall = () => inTurn(async () => {
  const workspace = await ensure();
  if (workspace) return { workspace };
  const encoded = [...inMemory].map(async ([path, blob]) => [path, { base64: await asBase64(blob) }]);
  return { files: Object.fromEntries(await Promise.all(encoded)) };
});
