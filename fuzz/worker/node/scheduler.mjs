// Decides which gate of the driven call opens next, by the rules of `worker/scheduler.py`.

import { InjectedError, isStatement, labelOf, run } from "./calls.mjs";
import { ask, narrate } from "./channel.mjs";
import { clock, quiet, timersOf } from "./clock.mjs";
import { lastIdMade } from "./randomness.mjs";

/** @import { Call, Hold } from "./calls.mjs" */
/** @import { Timer } from "./clock.mjs" */
/** @import { Drive, Gate } from "./protocol.js" */

// While another call is held, a sleeper may be polling for it. It gets a few short naps, which
// leave the wall clock alone, and then counts as waiting.
const NAPS_MAX = 8;
const NAP_SECONDS_MAX = 2;
const SLEEPS_MAX = 500;
/** Work after the reply is over once this long has passed with no effect and no checkpoint. */
const QUIET_SECONDS = 60;

/** @type {Record<string, (gate: Gate) => boolean | undefined>} As in `models/faults.py`. */
const FITS = {
  "fail-before": ({ kind }) => kind === "saver",
  "fail-after": ({ kind, writes }) => kind === "saver" && writes,
  fail: ({ kind }) => kind === "effect" || kind === "model",
  "lose-reply": ({ is_http, writes }) => is_http && writes,
};

/** What a disturbance does to a held call. The driver does the rest. @param {Hold} hold @param {string} how */
export function disturb(hold, how) {
  const label = labelOf(hold.gate);
  if (how === "delay") {
    hold.delayed = true;
  } else if (how === "fail" || how === "fail-before") {
    hold.errorBefore = new InjectedError(`thawline made \`${label}\` fail`);
  } else if (how === "fail-after") {
    hold.errorAfter = new InjectedError(`thawline made \`${label}\` fail after it took effect`);
  } else if (how === "lose-reply") {
    hold.errorAfter = new InjectedError(`thawline lost the reply to \`${label}\``);
  }
}

/** Those that the app would wait for, were the call's reply the last thing it did. @param {Call} call */
export const timersAfterReply = (call) =>
  timersOf(call).filter(
    (timer) => timer.hasRef() && !timer.repeats && timer.secondsLeft <= QUIET_SECONDS,
  );

/** Serves one `Drive`: opens the call's gates one at a time, until it ends, waits or arrives. */
export class Scheduler {
  /** @type {Gate[]} */
  passed = [];
  /** @type {Hold | undefined} */
  reached;
  #sleeps = 0;
  #quietSeconds = 0;
  #lastId = lastIdMade();

  /** @param {Drive} drive @param {Call} call */
  constructor(drive, call) {
    this.drive = drive;
    this.call = call;
  }

  async run() {
    do await quiet();
    while (this.#step());
  }

  /** Let one thing go on. False once the call has ended, waits or is at the wanted gate. */
  #step() {
    const { call, drive } = this;
    if (this.#lastId !== lastIdMade()) {
      this.#lastId = lastIdMade();
      Object.assign(this.passed.at(-1) ?? {}, { makes_id: true });
    }
    for (const [name, goOn] of call.lockWaits) {
      if (!ask("lock_awaited", name)) {
        call.lockWaits.delete(name);
        goOn();
        return true;
      }
    }
    const [hold] = call.holds.toSorted((one, other) => this.#rank(one) - this.#rank(other));
    if (!hold) return this.#sleep();
    if (this.#wakeEarlierBranch(hold)) return true;
    if (drive.until === labelOf(hold.gate) && this.#mayDisturb(hold)) {
      this.reached = hold;
      this.#report(hold, false);
      return false;
    }
    this.#open(hold);
    return true;
  }

  /** @param {Hold} hold */
  #open(hold) {
    const { gate } = hold;
    const { holds } = this.call;
    this.#report(hold, true);
    this.passed.push({
      ...gate,
      contested: !(hold.delayed || hold.withheld) && hasRival(hold, holds),
    });
    for (const one of holds) one.overtaken = one.delayed;
    if (run.begin.narrates && ["node", "effect", "model"].includes(gate.kind))
      narrate(labelOf(gate));
    if (gate.writes && !isStatement(gate)) this.#quietSeconds = 0;
    holds.splice(holds.indexOf(hold), 1);
    clock.now += run.begin.tick_seconds;
    hold.release();
  }

  /** Left alone, a saver call that has begun goes on, and saves land before the graph moves on. @param {Hold} hold */
  #rank({ gate, delayed, branch, withheld }) {
    if (withheld) return -Infinity; // The code has gone on, and nothing of that may land first.
    const urgency = isStatement(gate) ? 0 : gate.kind === "saver" ? 1 : 2;
    return (delayed ? 1e6 : 0) + 3 * this.drive.branch_order.indexOf(branch) + urgency;
  }

  /** @param {Hold} hold */
  #mayDisturb({ gate, withheld, errorBefore }) {
    const how = this.drive.then ?? "freeze";
    if (withheld && (how === "delay" || (how === "fail" && !errorBefore))) return false;
    return how in FITS ? FITS[how](gate) : true;
  }

  /** One that sleeps between a read and a write has not had all of its turn. @param {Hold} hold */
  #wakeEarlierBranch({ branch }) {
    const earlier = this.drive.branch_order.slice(
      0,
      Math.max(this.drive.branch_order.indexOf(branch), 0),
    );
    const nap = timersOf(this.call).find(
      (timer) => earlier.includes(timer.branch) && timer.secondsLeft <= NAP_SECONDS_MAX,
    );
    return nap !== undefined && this.#sleeps < SLEEPS_MAX && this.#wake(nap);
  }

  #sleep() {
    const { call, drive } = this;
    const [timer] = call.replied ? timersAfterReply(call) : timersOf(call);
    const isOver =
      this.#sleeps >= SLEEPS_MAX || this.#quietSeconds + timer?.secondsLeft > QUIET_SECONDS;
    if (!timer || (call.replied && isOver)) {
      if (call.replied) for (const left of timersAfterReply(call)) left.unref();
      return false;
    }
    const mayNap = this.#sleeps < NAPS_MAX && timer.secondsLeft <= NAP_SECONDS_MAX;
    return (drive.patient ? this.#sleeps < SLEEPS_MAX : mayNap) && this.#wake(timer);
  }

  /** @param {Timer} timer */
  #wake(timer) {
    const seconds = timer.secondsLeft;
    this.#sleeps += 1;
    this.#quietSeconds += seconds;
    clock.monotonic += seconds;
    if (this.drive.patient) {
      clock.now += seconds;
      ask("set_clock", clock.now);
    }
    timer.fire();
    return true;
  }

  /** What the story tells of the app's own statements and background work. @param {Hold} hold @param {boolean} isPassed */
  #report({ gate, branch }, isPassed) {
    const { call } = this;
    if (gate.within) return;
    if (isStatement(gate)) {
      if (isPassed) call.report("Passed", { gate, branch });
    } else if (call.replied && !call.toldOfGoingOn) {
      call.toldOfGoingOn = true;
      run.reports.push({ type: "WentOn", call: call.id });
    }
  }
}

/** @param {Hold} hold @param {Hold[]} holds */
function hasRival(hold, holds) {
  // A statement only if it is a task's own, and only for the sake of a parallel task.
  const rivals = isStatement(hold.gate)
    ? holds.filter(({ gate }) => hold.branch && gate.kind !== "saver" && !gate.within)
    : holds;
  return rivals.some((one) => one !== hold && (one.overtaken || !one.delayed));
}
