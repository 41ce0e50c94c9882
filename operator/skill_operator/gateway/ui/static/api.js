// The gateway's HTTP API. Every failure is thrown in the shape of the gateway's own errors.

import { parse } from "./json.js";
import { replaceToken, signedIn, token } from "./token.js";

const cutOff = (method) => ({
  message: "The connection to the gateway failed.",
  hint: method === "POST" ? "The call may have run." : "Is it still running?",
});

async function request(path, { headers, ...options } = {}) {
  await signedIn;
  for (let renewable = true; ; renewable = false) {
    const sent = token();
    const response = await fetch(`../v1/skills${path}`, {
      ...options,
      cache: "no-store",
      headers: { ...headers, ...(sent && { Authorization: `Bearer ${sent}` }) },
    }).catch(() => Promise.reject(cutOff(options.method)));
    if (response.ok) return response;
    const failure = await response.json()
      .catch(() => ({ message: `The gateway answered with status ${response.status}.` }));
    if (response.status !== 401) throw failure;
    const hasIssuers = response.headers.get("WWW-Authenticate")?.includes("resource_metadata");
    if (sent === token() && !(await replaceToken(failure, { hasIssuers, renewable }))) {
      throw { ...failure, hint: "Load the page again to sign in." };
    }
  }
}

const read = async (path) => parse(await (await request(path)).text());
const at = (...parts) => parts.map((part) => `/${encodeURIComponent(part)}`).join("");
const query = (fields) => `?${new URLSearchParams(fields)}`;

export const search = (q) => read(query({ q }));

/** The first pages of the list, as one. */
export async function list(pages) {
  const skills = [];
  let cursor = "";
  do {
    const page = await read(query({ cursor }));
    skills.push(...page.skills);
    cursor = page.next_cursor;
  } while (cursor && --pages);
  return { skills, more: Boolean(cursor) };
}

export const describe = (name) => read(at(name));
export const revisions = async (name) => (await read(at(name, "revisions"))).revisions;
export const file = async (name, path) =>
  (await request(at(name, "files", ...path.split("/")))).blob();

/** A skill that does not serve answers 503, with the same report. */
export const health = (name) =>
  read(at(name, "health")).catch((report) => (report.traffic ? report : Promise.reject(report)));

export async function call(name, body, { confirmed, onProgress }) {
  const headers = {
    Accept: "text/event-stream",
    "Content-Type": "application/json",
    "X-Skill-Confirm": String(confirmed),
  };
  const response = await request(at(name), { method: "POST", body, headers });
  for await (const { event, data } of events(response)) {
    if (event === "progress") onProgress(data);
    if (event === "error") throw data;
    if (event === "result") return { output: data, headers: response.headers };
  }
  throw cutOff("POST");
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const blocks = (rest + value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const found = /^event: (\w+)\ndata: (.*)$/s.exec(block);
      if (found) yield { event: found[1], data: parse(found[2]) };
    }
  }
}
