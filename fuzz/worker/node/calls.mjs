// A call in flight, and the gates at which its tasks wait.

import { AsyncLocalStorage } from "node:async_hooks";

/** @import { Begin, Drive, Foreign, Gate, Report } from "./protocol.js" */

/**
 * What the running code is part of. LangChain's own storage is cleared inside callbacks.
 * @typedef {object} Scope
 * @property {Call} [call]
 * @property {Gate} [saverCall]
 * @property {boolean} [hasNoGates] One gate stands for all of it.
 * @property {import("./gates/tools.mjs").ToolRun} [tool]
 */

/**
 * @typedef {object} Hold
 * @property {Gate} gate
 * @property {() => void} release
 * @property {string} branch Of a statement that a task sends.
 * @property {boolean} [delayed]
 * @property {boolean} [overtaken] Other work of its call has passed a gate since it was delayed.
 * @property {Error} [errorBefore] Thrown in place of the operation.
 * @property {Error} [errorAfter] Thrown once the operation has taken effect.
 * @property {Report[]} [withheld] Set if the code could not wait here: what it has reported since.
 */

/** A fault that the schedule asked for. */
export class InjectedError extends Error {
  name = "InjectedError";
}

/** @type {AsyncLocalStorage<Scope>} */
export const scopes = new AsyncLocalStorage();

/** @type {{ begin: Begin, drive?: Drive, driven?: Call, blocked: string[], reports: Report[] }} */
export const run = { begin: /** @type {Foreign} */ (undefined), blocked: [], reports: [] };

/** Moves name gates by it, so it is spelt as in `models/gates.py`. @param {Gate} gate @returns {string} */
export function labelOf({ kind, name, resource, task = "", step, within, occurrence = 1 }) {
  const place = (step ?? null) === null ? task : `${task} (step ${step})`;
  let words = [kind, name, resource, place];
  if (kind === "effect" || kind === "model") {
    words = [kind, name || "call", "in", place || "the handler"];
  } else if (kind === "saver") {
    words = name === "put_writes" ? [name, "of", place || "the caller"] : [name, place.trim()];
  }
  if (within) words.push("in", labelOf(within));
  return words.filter(Boolean).join(" ") + (occurrence > 1 ? ` #${occurrence}` : "");
}

/** @param {Gate} gate */
export const isStatement = ({ kind }) => kind === "sql" || kind === "request";

/** That of the running task, which names its node, step and namespace. @returns {Foreign} */
export function taskMetadata() {
  const storage = Reflect.get(globalThis, Symbol.for("ls:tracing_async_local_storage"));
  return storage?.getStore()?.extra?.[Symbol.for("lc:child_config")]?.metadata ?? {};
}

/** @returns {string} */
export const currentNamespace = () => taskMetadata().langgraph_checkpoint_ns ?? "";

/** @param {string} namespace */
export const taskId = (namespace) => namespace.slice(namespace.lastIndexOf(":") + 1);

export class Call {
  /** @type {Hold[]} */
  holds = [];
  /** @type {Map<string, () => void>} How to go on, by the connection that waits for a lock. */
  lockWaits = new Map();
  /** @type {Map<string, { task: string, step: number, namespace: string }>} By task id. */
  tasks = new Map();
  /** @type {Map<string, number>} How often each task has asked, by its namespace. */
  positions = new Map();
  /** @type {Map<string, number>} */
  #arrivals = new Map();
  /** @type {Set<string>} */
  lostReplies = new Set();
  /** Its last request for which no `--http` has a reply. */
  unanswered = "";
  modelCalls = 0;
  replied = false;
  toldOfGoingOn = false;
  ended = false;

  /** @param {number} id @param {boolean} gated */
  constructor(id, gated) {
    this.id = id;
    this.gated = gated;
  }

  /** @param {string} type @param {object} fields */
  report(type, fields = {}) {
    const withheld = this.holds.findLast((hold) => hold.withheld)?.withheld;
    (withheld ?? run.reports).push({ type, call: this.id, ...fields });
  }

  /** The task and the step, for a gate. */
  place(id = taskId(currentNamespace())) {
    const { task = "", step = null } = this.tasks.get(id) ?? {};
    return { task, step };
  }

  /** Tells the running code from what runs in parallel with it. Empty outside a task. */
  branch() {
    return `${this.place().task} ${scopes.getStore()?.tool?.branch ?? ""}`.trim();
  }

  /** @param {Gate} gate @param {() => void} release */
  hold(gate, release) {
    const label = labelOf(gate);
    const occurrence = (this.#arrivals.get(label) ?? 0) + 1;
    this.#arrivals.set(label, occurrence);
    const isOwn = isStatement(gate) && !gate.within;
    if (isOwn) scopes.getStore()?.tool?.sent.push(gate);
    /** @type {Hold} */
    const hold = { gate: { ...gate, occurrence }, release, branch: isOwn ? this.branch() : "" };
    this.holds.push(hold);
    return hold;
  }

  /** Wait until the scheduler lets this through. @param {Gate} gate @returns {Promise<Hold>} */
  pass(gate) {
    return new Promise((resolve, reject) => {
      const hold = this.hold(gate, () =>
        hold.errorBefore ? reject(hold.errorBefore) : resolve(hold),
      );
    });
  }
}

/** Code that no call in flight has started works for the driven one, which must have woken it. */
export function currentCall() {
  const call = scopes.getStore()?.call;
  return call && !call.ended ? call : run.driven;
}

/** The call that this code runs for, if the driver schedules it. */
export function gatedCall() {
  const call = currentCall();
  return call?.gated ? call : undefined;
}

/** @template T @param {Scope} scope @param {() => T} work */
export const within = (scope, work) => scopes.run({ ...scopes.getStore(), ...scope }, work);
