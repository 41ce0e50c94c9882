// The gateway's HTTP API. Every failure is thrown in the shape of the gateway's own errors.

import { parse } from "../text/json.js";
import { replaceToken, signedIn, token } from "./token.js";

const cutOff = (method) => ({
  message: "The connection to the gateway failed.",
  hint: method === "POST" ? "The call may have run." : "Is it still running?",
});

async function request(path, { headers, ...options } = {}) {
  await signedIn;
  for (let renewable = true; ; renewable = false) {
    const sent = token();
    const response = await fetch(`../v1${path}`, {
      ...options,
      cache: "no-store",
      headers: { ...headers, ...(sent && { Authorization: `Bearer ${sent}` }) },
    }).catch(() => Promise.reject(cutOff(options.method)));
    if (response.ok) return response;
    const failure = await response.text().then(parse).catch(() => null);
    if (typeof failure?.message !== "string") {
      throw { message: `The gateway answered with status ${response.status}.` };
    }
    if (response.status !== 401) throw failure;
    const hasIssuers = response.headers.get("WWW-Authenticate")?.includes("resource_metadata");
    if (sent === token() && !(await replaceToken(failure, { hasIssuers, renewable }))) {
      throw { ...failure, hint: "Load the page again to sign in." };
    }
  }
}

const read = async (path, options) => parse(await (await request(path, options)).text());
const at = (...parts) => parts.map((part) => `/${encodeURIComponent(part)}`).join("");
const listing = (fields) => read(`/skills?${new URLSearchParams({ ...fields, all: true })}`);

export const search = (q) => listing({ q, prefix: true, limit: 20 });

/** The first pages of the list, as one. */
export async function list(pages) {
  const skills = [];
  let cursor = "";
  do {
    const page = await listing({ cursor });
    skills.push(...page.skills);
    cursor = page.next_cursor;
  } while (cursor && --pages);
  return { skills, more: Boolean(cursor) };
}

export const describe = (name) => read(at("skills", name));
export const trust = (name) => read(at("skills", name, "trust"));
export const revisions = async (name) => (await read(at("skills", name, "revisions"))).revisions;
export const file = async (name, path) =>
  (await request(at("skills", name, "files", ...path.split("/")))).blob();

/** A skill that does not serve answers 503, with the same report. */
export const health = (name) =>
  read(at("skills", name, "health")).catch((report) => (report.traffic ? report : Promise.reject(report)));

const fileAt = (id, path) => at("workspaces", id, "files", ...path.split("/"));

export const workspaces = {
  create: () => read("/workspaces", { method: "POST" }),
  show: (id) => read(at("workspaces", id)),
  destroy: (id) => request(at("workspaces", id), { method: "DELETE" }),
  put: (id, path, body) => request(fileAt(id, path), { method: "PUT", body }),
  putMany: (id, files) => request(at("workspaces", id), { method: "PATCH", body: JSON.stringify({ files }) }),
  remove: (id, path) => request(fileAt(id, path), { method: "DELETE" }),
  /** With `bytes`, it reads only so much of the start. */
  async get(id, path, bytes) {
    const headers = bytes ? { Range: `bytes=0-${bytes - 1}` } : {};
    return (await request(fileAt(id, path), { headers })).blob();
  },
};

function posting({ body, confirmed, workspace, signal }, headers) {
  const inWorkspace = workspace && { "X-Skill-Workspace": workspace, "X-Skill-Spill": "true" };
  const common = { "Content-Type": "application/json", "X-Skill-Confirm": String(confirmed) };
  return { method: "POST", body, signal, headers: { ...common, ...inWorkspace, ...headers } };
}

const STREAM = { Accept: "text/event-stream" };

export async function call(name, options, onProgress) {
  const response = await request(at("skills", name), posting(options, STREAM));
  return { output: await result(response, onProgress, "POST"), headers: response.headers };
}

export const runs = {
  start: (name, options) => read(at("skills", name), posting(options, { Prefer: "respond-async" })),
  show: (id) => read(at("runs", id)),
  cancel: (id) => request(at("runs", id), { method: "DELETE" }),
  /** Passes on the progress that the run has kept and all that follows. Resolves to the ended run. */
  follow: async (id, onProgress, signal) =>
    result(await request(at("runs", id), { headers: STREAM, signal }), onProgress, "GET"),
};

async function result(response, onProgress, method) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw cutOff(method);
    const blocks = (rest + value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, event, data] = /^event: (\w+)\ndata: (.*)$/s.exec(block) ?? [];
      if (event === "progress") onProgress(parse(data));
      if (event === "error") throw parse(data);
      if (event === "result") return parse(data);
    }
  }
}
