// A worker's answer to each command of the driver.

import { Call, InjectedError, run, scopes } from "./calls.mjs";
import { ask, UsageError } from "./channel.mjs";
import { beginRun, clock, timersOf } from "./clock.mjs";
import { refusals } from "./confinement.mjs";
import { noteFailure } from "./gates/fetch.mjs";
import { blockedHere, isInTransaction } from "./gates/pg.mjs";
import { reseed } from "./randomness.mjs";
import { disturb, Scheduler, timersAfterReply } from "./scheduler.mjs";
import { explain, hideThreadId, nameOf, plain, show } from "./values.mjs";

/** @import { App } from "./loading/app.mjs" */
/** @import { Command, Drive, Foreign, Gate, Json, Order } from "./protocol.js" */

const ROW_LOCKS = ["transactionid", "tuple"];

export class Host {
  /** @type {Map<number, Call>} */
  #calls = new Map();
  /** @type {Json} */
  #snapshot = null;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
  }

  /** @param {Command} command */
  poll(command) {
    this.#see(command);
    return this.#progress([], null);
  }

  /** @param {Drive} drive */
  async drive(drive) {
    this.#see(drive);
    const call = this.#calls.get(drive.call) ?? new Call(drive.call, drive.order?.kind !== "read");
    this.#calls.set(call.id, call);
    const scheduler = new Scheduler(drive, call);
    Object.assign(run, { drive, driven: call });
    if (drive.order)
      scopes.run({ call }, () => this.#carryOut(call, /** @type {Order} */ (drive.order)));
    await scheduler.run();
    Object.assign(run, { drive: undefined, driven: undefined });
    if (refusals.ofACall) throw new UsageError(refusals.ofACall);
    if (scheduler.reached && drive.then) disturb(scheduler.reached, drive.then);
    return this.#progress(scheduler.passed, scheduler.reached?.gate ?? null);
  }

  /** @param {Command} command */
  #see({ surroundings, begin }) {
    clock.now = surroundings.now;
    run.blocked = surroundings.blocked;
    if (!begin) return;
    run.begin = begin;
    beginRun();
    hideThreadId(begin.thread_id);
    reseed(begin.seed);
  }

  /** @param {Call} call @param {Order} order */
  async #carryOut(call, order) {
    try {
      if (order.kind === "read") {
        this.#snapshot = await this.app.read();
        return;
      }
      const result = await this.app.invoke(call, order);
      await call.pass({ kind: "reply" });
      const { __interrupt__: questions, ...rest } = Object(result);
      const value = plain(questions ? rest : result);
      call.report("Returned", { status: "ok", value, shown: (questions ?? []).map(show) });
    } catch (error) {
      const status = statusOf(order, error);
      if (status === "error")
        noteFailure(call, `the app raised ${nameOf(error)}: ${explain(error)}`);
      call.report("Returned", { status, error: nameOf(error), message: plain(explain(error)) });
    } finally {
      call.replied = true;
    }
  }

  /** @param {Gate[]} passed @param {Gate | null} reached */
  #progress(passed, reached) {
    for (const call of this.#calls.values()) {
      const hasWork = call.holds.length || call.lockWaits.size || timersAfterReply(call).length;
      call.ended = call.replied && !hasWork;
      if (call.ended) this.#calls.delete(call.id);
    }
    const snapshot = this.#snapshot;
    this.#snapshot = null;
    return {
      type: "Progress",
      reports: run.reports.splice(0),
      passed,
      calls: Object.fromEntries([...this.#calls].map(([id, call]) => [id, standingOf(call)])),
      snapshot,
      now: clock.now,
      reached,
      blocked: [...blockedHere],
    };
  }
}

/** @param {Call} call */
function standingOf(call) {
  const locks = [...call.lockWaits.keys()].map((name) => ask("lock_awaited", name));
  const timers = timersOf(call);
  return {
    can_move: locks.includes(null) || call.holds.length > 0 || timers[0]?.secondsLeft === 0,
    sleeps: timers.length > 0,
    in_transaction: isInTransaction(call),
    waits_on_row: locks.some((lock) => ROW_LOCKS.includes(lock)),
  };
}

/** @param {Order} order @param {Foreign} error */
function statusOf(order, error) {
  if (nameOf(error) === "EmptyInputError" && order.kind !== "invoke") return "refused";
  return isInjected(error) ? "unknown" : "error";
}

/** @param {Foreign} error @returns {boolean} */
function isInjected(error, depth = 20) {
  if (!error || !depth) return false;
  const causes = [error.cause, ...(Array.isArray(error.errors) ? error.errors : [])];
  // An app often wraps an error by quoting its message, and JavaScript then keeps no link to it.
  const quotes = /thawline (made|lost the reply to) `/.test(String(error.message ?? error));
  return (
    error instanceof InjectedError || quotes || causes.some((one) => isInjected(one, depth - 1))
  );
}
