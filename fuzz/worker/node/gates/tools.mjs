// Counts each run of a LangChain tool as an effect.

import { basename } from "node:path";
import { gatedCall, within } from "../calls.mjs";
import { ask, receive, send, settings } from "../channel.mjs";
import { explain, fingerprint, nameOf } from "../values.mjs";
import { Attempt } from "./effects.mjs";
import { noteFailure } from "./fetch.mjs";

/** @import { Call } from "../calls.mjs" */
/** @import { Foreign, Gate } from "../protocol.js" */

/** @type {Foreign[]} Those made since `toolNames` was last called. Their names are set late. */
const made = [];
/** @type {Set<string>} */
const names = new Set();

/** Of every tool that has been made. */
export function toolNames() {
  for (const tool of made.splice(0)) names.add(tool.name);
  return [...names];
}

/** Have `hear` called with each new instance. @param {Foreign} Class @param {(made: Foreign) => void} hear */
export function onConstruction(Class, hear) {
  const noting = new Proxy(Object.getPrototypeOf(Class), {
    construct(Base, given, Made) {
      const instance = Reflect.construct(Base, given, Made);
      hear(instance);
      return instance;
    },
  });
  Object.setPrototypeOf(Class, noting);
}

/** What the app's files and tables hold. @returns {{ files: Record<string, string>, rows: string }} */
function digest() {
  send({ type: "DigestWanted" });
  return receive();
}

/** One run of a tool. It compares contents, so that a write which can be repeated is no act. */
export class ToolRun {
  /** @type {Gate[]} Its statements and requests. */
  sent = [];
  /** @type {(string | null)[]} */
  #requestKeys = [];
  hasInnerEffect = false;

  /** @param {string} name @param {Foreign} given @param {Attempt} [attempt] None if it only reads. */
  constructor(name, given, attempt) {
    this.name = name;
    this.branch = `${name} ${fingerprint(given).toString(16)}`;
    this.attempt = attempt;
    this.digest = attempt && digest();
  }

  /** What it has done since it began, or last asked. */
  takeAct() {
    const before = this.digest;
    if (!before) return "";
    const now = digest();
    this.digest = now;
    const paths = Object.keys({ ...before.files, ...now.files }).sort();
    const changed = paths.find((path) => before.files[path] !== now.files[path]);
    if (changed) return `changes ${basename(changed)}`;
    return before.rows === now.rows ? "" : "changes a table";
  }

  /**
   * It counts once for each key that it sends, up to its first request without one.
   * @param {string | null} sentKey @param {boolean} isRetry
   */
  sends(sentKey, isRetry) {
    const key = this.attempt?.key ?? sentKey;
    const earlier = this.#requestKeys;
    const isAgain = isRetry && (key === null || !earlier.includes(key));
    if (isAgain || !(earlier.includes(key) || earlier.includes(null))) {
      this.attempt?.enter({ key, is_retry: isRetry });
    }
    earlier.push(key);
    this.hasInnerEffect = true;
  }

  /** It counts once it is done: it may ask first, or leave the work to another effect. @param {Foreign} result */
  count(result) {
    if (!this.attempt || this.hasInnerEffect) return;
    const isHandoff = result?.lg_name === "Command" && [result.goto ?? []].flat().length > 0;
    // One that used no door may have acted through one that thawline cannot see.
    const mayBeHarmless = isHandoff || this.sent.length > 0 || ask("sounds_read_only", this.name);
    const only_read = mayBeHarmless && !(this.sent.some((gate) => gate.writes) || this.takeAct());
    this.attempt.enter({ only_read });
  }
}

/** @param {Foreign} StructuredTool */
export function install(StructuredTool) {
  onConstruction(StructuredTool, (tool) => made.push(tool));
  const original = StructuredTool.prototype.call;
  /** @param {Foreign[]} given */
  StructuredTool.prototype.call = function (...given) {
    const call = gatedCall();
    const body = () => original.apply(this, given);
    return call ? gated(call, this, given[0], body) : body();
  };
}

/** @param {Call} call @param {Foreign} tool @param {Foreign} input @param {() => Promise<Foreign>} body */
async function gated(call, { name, metadata }, input, body) {
  const chosen = input?.type === "tool_call" ? input.args : input;
  const given = typeof chosen === "object" && chosen !== null ? chosen : { input: chosen };
  const onlyReads = settings.read_only.includes(name) || metadata?.annotations?.readOnlyHint;
  const attempt = onlyReads ? undefined : new Attempt(call, name, given);
  if (attempt) await call.pass(attempt.gate);
  const tool = new ToolRun(name, given, attempt);
  try {
    const result = await within({ tool }, body);
    const error =
      result?.status === "error" ? String(result.text ?? "").slice(0, 120) || "an error" : "";
    call.report("ToolLeft", { name, how: "returned", error });
    tool.count(result);
    return result;
  } catch (/** @type {Foreign} */ thrown) {
    if (thrown?.is_bubble_up) {
      call.report("ToolLeft", { name, how: thrown.interrupts ? "asked" : "returned" });
    } else {
      const error = `${nameOf(thrown)}: ${explain(thrown)}`;
      call.report("ToolLeft", { name, how: "raised", error });
      noteFailure(call, `the tool ${name} raised ${error}`);
    }
    throw thrown;
  } finally {
    call.unanswered = "";
  }
}
