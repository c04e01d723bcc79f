// The outside world as an app meets it: each effect is a gate, then an entry in the ledger.

import { currentNamespace, gatedCall, labelOf, run, scopes } from "../calls.mjs";
import { settings } from "../channel.mjs";
import { disturb } from "../scheduler.mjs";
import { plain } from "../values.mjs";

/** @import { Call } from "../calls.mjs" */
/** @import { Foreign, Gate } from "../protocol.js" */

/** One call of an effect. */
export class Attempt {
  /** @param {Call} call @param {string} name @param {Record<string, Foreign>} given */
  constructor(call, name, given, declaredAs = "") {
    const { [settings.key_arguments[name]]: key, ...others } = given;
    this.call = call;
    /** @type {string | null} */
    this.key = key === undefined || key === null ? null : String(key);
    /** @type {Gate} */
    this.gate = { kind: "effect", name, resource: name, writes: true, ...call.place() };
    this.entry = {
      namespace: currentNamespace(),
      name,
      arguments: plain(others),
      declared_as: declaredAs,
    };
    const tool = scopes.getStore()?.tool;
    if (tool) tool.hasInnerEffect = true;
  }

  /** @param {{ key?: string | null, is_retry?: boolean, only_read?: boolean }} more */
  enter(more = {}) {
    this.call.report("Performed", { ...this.entry, key: this.key, ...more });
  }
}

/** @param {string} name @param {Record<string, Foreign>} given @param {string} declaredAs */
export async function perform(name, given, declaredAs) {
  const call = gatedCall();
  if (!call) return;
  const attempt = new Attempt(call, name, given, declaredAs);
  await call.pass(attempt.gate);
  attempt.enter();
}

/**
 * A function that is not async cannot wait. So the code goes on to its next gate, and the effect
 * counts only once its own gate opens, which comes before all others of the call.
 * @param {string} name @param {Record<string, Foreign>} given @param {string} declaredAs
 */
export function performAtOnce(name, given, declaredAs) {
  const call = gatedCall();
  if (!call) return;
  const attempt = new Attempt(call, name, given, declaredAs);
  const hold = call.hold(attempt.gate, () => run.reports.push(...(hold.withheld ?? [])));
  hold.withheld = [];
  if (run.drive?.then === "fail" && run.drive.until === labelOf(hold.gate)) {
    disturb(hold, "fail");
    throw hold.errorBefore;
  }
  attempt.enter();
}
