// Holds the person's files, which all skills in this tab share.
//
// They are in a workspace at the gateway. If the gateway has no storage, they stay in the tab's
// memory and are sent with each call.

import { workspaces } from "../gateway/api.js";
import { count, size } from "../text/numbers.js";
import { asBase64 } from "./transfer.js";

/** In base64, this much still fits a call's 4 MiB. */
const MOST_IN_MEMORY = 3_000_000;
const [BATCH_BYTES, BATCH_FILES] = [2_000_000, 500];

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

const encoded = async (entries) =>
  Object.fromEntries(await Promise.all(entries.map(async ([path, blob]) => [path, { base64: await asBase64(blob) }])));

/** Each request rewrites the workspace's list, so small files go together. */
function batches(files) {
  const found = [];
  let room = 0;
  for (const each of files) {
    room -= Math.max(each.file.size, BATCH_BYTES / BATCH_FILES);
    if (room < 0) {
      found.push([]);
      room = BATCH_BYTES - each.file.size;
    }
    found.at(-1).push(each);
  }
  return found;
}

async function store(id, batch) {
  if (!id) return batch.forEach(({ path, file }) => hold(path, file));
  if (batch.length === 1) return workspaces.put(id, batch[0].path, batch[0].file);
  return workspaces.putMany(id, await encoded(batch.map(({ path, file }) => [path, file])));
}

/** `onProgress` gets the next file's path, and how many are done. */
export const add = (files, onProgress) => inTurn(async () => {
  const id = await ensure();
  const warn = (event) => event.preventDefault();
  let done = 0;
  addEventListener("beforeunload", warn);
  try {
    for (const batch of id ? batches(files) : files.map((each) => [each])) {
      onProgress(batch[0].path, done);
      await store(id, batch);
      done += batch.length;
    }
  } catch (failure) {
    const rest = done + 1 < files.length ? `, nor ${count(files.length - done - 1, "more file")}` : "";
    throw { hint: failure.hint, message: `${files[done].path} was not added${rest}: ${failure.message}` };
  } finally {
    removeEventListener("beforeunload", warn);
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
  return workspace ? { workspace } : { files: await encoded([...inMemory]) };
});
