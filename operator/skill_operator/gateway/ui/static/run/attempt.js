// Carries out the newest attempt at each skill, and keeps its state while the person is elsewhere.
//
// An attempt that may take a while is a run, which the gateway keeps: it can be cancelled, and
// followed again after a reload. Any other is a direct call, which starts sooner and may be larger.

import * as workspace from "../files/workspace.js";
import { commandOf, isProcess } from "../form/script.js";
import * as api from "../gateway/api.js";
import { keep, recall } from "./kept.js";

const QUICK_SECONDS = 5;
const LARGEST_RUN_INPUT = 256 * 2 ** 10;
const KEPT_EVENTS = 50;
const PAUSE_MS = 1000;
const NOT_FOLLOWED = {
  message: "The page was loaded again while this ran, so its result is unknown.",
  hint: "The call may have run.",
};
const RUN_IS_GONE = {
  message: "The gateway no longer has this run. The server was restarted, or the result has expired.",
  hint: "It may have done some or all of its work.",
};
const TOO_LARGE_TO_KEEP = { message: "The result was too large to keep while the page was loaded again." };

const attempts = new Map();
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const asFailure = (thrown) => (thrown instanceof Error ? { message: thrown.message } : thrown);

/** The hashes of the files that a script saved, by which a later change to one can be seen. */
async function savedHashes(id, output) {
  if (!id || !output?.changed?.length) return null;
  const [{ files }, saved] = [await api.workspaces.show(id).catch(() => ({ files: [] })), new Set(output.changed)];
  return Object.fromEntries(files.filter(({ path }) => saved.has(path)).map(({ path, sha256 }) => [path, sha256]));
}

export function attemptAt(name) {
  if (!attempts.has(name)) attempts.set(name, new Attempt(name));
  return attempts.get(name);
}

class Attempt {
  /** Null, or { status, ... }: running, asking, done, failed or declined. */
  state;
  #name;
  #view = null;
  #calling = null;

  constructor(name) {
    this.#name = name;
    this.state = recall(`attempt:${name}`);
    if (this.state?.status === "asking") this.state.status = "declined";
    if (this.isUnderWay && !this.state.run) this.#update({ status: "failed", failure: NOT_FOLLOWED });
  }

  get isUnderWay() {
    return ["running", "asking"].includes(this.state?.status);
  }

  /** Tells `onChange` of each change until the signal ends the view. Only then is a run followed. */
  watch(onChange, signal) {
    this.#view = { onChange, signal };
    if (this.isUnderWay && this.state.run) this.#follow();
  }

  /** `confirm` asks the person, given the gateway's refusal. `direct` keeps it from being a run. */
  async start(skill, input, { confirm, direct }) {
    this.state = null;
    this.#update({ status: "running", began: Date.now(), events: [], steps: {}, command: commandOf(skill, input) });
    try {
      const options = await this.#prepare(skill, input);
      const takesLong = skill.timeout_seconds > QUICK_SECONDS && new Blob([options.body]).size <= LARGEST_RUN_INPUT;
      const send = (confirmed) => (skill.mode === "job" || (takesLong && !direct)
        ? this.#run({ ...options, confirmed })
        : this.#call({ ...options, confirmed }));
      await send(false).catch(async (failure) => {
        if (failure.kind !== "confirmation_required") throw failure;
        this.#update({ status: "asking" });
        if (!(await confirm(failure))) return this.#update({ status: "declined" });
        this.#update({ status: "running", began: Date.now() });
        return send(true);
      });
    } catch (thrown) {
      this.#end({ failure: asFailure(thrown) });
    }
  }

  async cancel() {
    if (!this.state.run) return this.#calling?.abort();
    this.#update({ phase: "Cancelling" });
    await api.runs.cancel(this.state.run)
      .catch((failure) => this.#update({ phase: "Running", trouble: `It was not cancelled: ${failure.message}` }));
  }

  /** Notes that the form no longer holds this attempt's input. */
  outdate() {
    if (this.state && !this.state.outdated) this.#update({ outdated: true });
  }

  clear() {
    if (this.isUnderWay) return this.outdate();
    this.state = null;
    this.#publish();
  }

  async #prepare(skill, input) {
    const hasOwnFiles = isProcess(skill) && input.files;
    const { workspace: id, files } = skill.workspace && !hasOwnFiles ? await workspace.forCall() : {};
    this.#update({ workspace: id });
    return { workspace: id, body: JSON.stringify(files && isProcess(skill) ? { ...input, files } : input) };
  }

  async #call(options) {
    const { signal } = (this.#calling = new AbortController());
    this.#update({ direct: true });
    const { output, headers } = await api.call(this.#name, { ...options, signal }, (event) => this.#note(event))
      .catch((failure) => Promise.reject(signal.aborted
        ? { kind: "cancelled", message: "The page stopped waiting. If the skill had started, it runs to its end." }
        : failure));
    const [revision, track, cache, fallback] =
      ["Revision", "Track", "Cache", "Fallback"].map((name) => headers.get(`X-Skill-${name}`));
    this.#end({ output, revision, track, cache, fallback, hashes: await savedHashes(options.workspace, output) });
  }

  async #run(options) {
    const { id, phase } = await api.runs.start(this.#name, options);
    this.#update({ run: id, phase });
    this.#follow();
  }

  async #follow() {
    const { signal } = this.#view;
    const id = this.state.run;
    const goesOn = () => !signal.aborted && this.isUnderWay && this.state.run === id;
    this.#watchPhase(goesOn);
    while (goesOn()) {
      try {
        let isFirst = true;
        const run = await api.runs.follow(id, (event) => {
          if (isFirst) this.state.events = []; // The stream begins with those that came before.
          isFirst = false;
          this.#note(event);
        }, signal);
        const { output, revision, track, error: failure } = run;
        const hashes = await savedHashes(this.state.workspace, output);
        if (goesOn()) this.#end({ output, revision, track, failure, hashes });
      } catch (failure) {
        if (!goesOn()) return;
        if (failure.kind === "not_found") return this.#end({ failure: RUN_IS_GONE });
        if (failure.kind === "cancelled") return this.#end({ failure });
        this.#update({ trouble: `The page cannot follow the run, and keeps trying. ${failure.message}` });
        await pause(3 * PAUSE_MS);
        if (goesOn()) this.#update({ trouble: null });
      }
    }
  }

  /** The stream tells nothing of a run that still waits for a slot or a pod. */
  async #watchPhase(goesOn) {
    const waits = () => goesOn() && !["Running", "Cancelling"].includes(this.state.phase);
    while (await pause(PAUSE_MS).then(waits)) {
      const run = await api.runs.show(this.state.run).catch(() => null);
      if (run && waits()) this.#update({ phase: run.phase, waitsFor: run.message });
    }
  }

  #note(event) {
    const { state } = this;
    state.events = [...state.events.slice(1 - KEPT_EVENTS), event];
    if (state.phase !== "Cancelling") state.phase = "Running";
    if (event.event === "step" && event.data?.state) state.steps = { ...state.steps, [event.data.step]: event.data };
    this.#tell();
  }

  #end(outcome) {
    const ms = this.state.resumed ? null : Date.now() - this.state.began;
    this.#update({ ...outcome, status: outcome.failure ? "failed" : "done", ms, trouble: null });
    workspace.changed();
  }

  #update(changes) {
    this.state = { ...this.state, ...changes };
    this.#publish();
  }

  #publish() {
    const [key, { state }] = [`attempt:${this.#name}`, this];
    // A reloaded page cannot tell how long a run took. It can fetch a result that found no room.
    if (!keep(key, state && { ...state, resumed: true })) {
      const rest = { ...state, output: null, events: [], resumed: true };
      keep(key, state.run ? { ...rest, status: "running" } : { ...rest, status: "failed", failure: TOO_LARGE_TO_KEEP });
    }
    this.#tell();
  }

  #tell() {
    if (!this.#view?.signal.aborted) this.#view?.onChange();
  }
}
