// Virtual time: the wall clock, and timers that fire only when the scheduler says so.

import { AsyncResource } from "node:async_hooks";
import timers from "node:timers";
import promised from "node:timers/promises";
import { promisify } from "node:util";
import { currentCall } from "./calls.mjs";

/** @import { Foreign } from "./protocol.js" */

const real = { setImmediate, setTimeout, clearTimeout };
export const { setTimeout: setRealTimeout, clearTimeout: clearRealTimeout } = real;

/** Both in seconds. */
export const clock = { now: Date.UTC(2026, 0, 1) / 1000, monotonic: 1000 };

/** @type {Map<number, Timer>} */
export const pending = new Map();
let timersMade = 0;

/** @type {(() => void)[]} */
const onQuiet = [];
const { emit } = process;
// The app's own listeners must not hear of it: they would clean up at every gate.
process.emit = /** @type {Foreign} */ (
  (/** @type {Foreign[]} */ ...given) => {
    if (given[0] !== "beforeExit") return Reflect.apply(emit, process, given);
    for (const resolve of onQuiet.splice(0)) real.setImmediate(resolve);
    return true;
  }
);

export class Timer {
  id = ++timersMade;
  call = currentCall();
  branch = this.call?.branch() ?? "";
  deadline = 0;
  #isAwaited = true;

  /** @param {() => void} callback @param {unknown} milliseconds @param {boolean} repeats */
  constructor(callback, milliseconds, repeats) {
    this.callback = AsyncResource.bind(callback);
    this.seconds = Math.max(Number(milliseconds) || 1, 1) / 1000;
    this.repeats = repeats;
    this.refresh();
  }

  get secondsLeft() {
    return Math.max(0, this.deadline - clock.monotonic);
  }

  fire() {
    if (this.repeats) this.refresh();
    else this.close();
    real.setImmediate(this.callback);
  }

  refresh() {
    this.deadline = clock.monotonic + this.seconds;
    pending.set(this.id, this);
    return this;
  }

  close() {
    pending.delete(this.id);
    return this;
  }

  ref() {
    this.#isAwaited = true;
    return this;
  }

  unref() {
    this.#isAwaited = false;
    return this;
  }

  hasRef() {
    return this.#isAwaited;
  }

  [Symbol.toPrimitive]() {
    return this.id;
  }
}

/** The soonest first. @param {(timer: Timer) => unknown} isWanted */
export const timersThat = (isWanted) =>
  [...pending.values()].filter(isWanted).sort((one, other) => one.deadline - other.deadline);

/**
 * Those that it may be waiting for: its own, or else those of no call in flight, such as a poller's.
 * @param {import("./calls.mjs").Call} call
 */
export function timersOf(call) {
  const own = timersThat((timer) => timer.call === call);
  const mayAwaitOthers = !(own.length || call.replied || call.lockWaits.size);
  return mayAwaitOthers ? timersThat((timer) => !timer.call || timer.call.ended) : own;
}

/** Drop what earlier calls have put off, and have each poller begin its wait afresh. */
export function beginRun() {
  for (const timer of pending.values()) {
    if (timer.call && !timer.repeats) timer.close();
    else timer.refresh();
  }
}

/**
 * Resolves once nothing else can run: no promise, no file operation and no reply that is due.
 * Node says so when it is about to exit.
 * @returns {Promise<void>}
 */
export const quiet = () =>
  new Promise((resolve) => {
    onQuiet.push(resolve);
    real.setImmediate(() => {}); // A loop with nothing left would exit without the event.
  });

/** @param {boolean} repeats */
const setter =
  (repeats) =>
  /** @param {Function} callback @param {unknown} milliseconds @param {unknown[]} given */
  (callback, milliseconds, ...given) =>
    new Timer(() => callback(...given), milliseconds, repeats);

/** @param {Foreign} timer */
const clear = (timer) =>
  pending.get(Number(timer))?.close() ? undefined : real.clearTimeout(timer);

/** @param {unknown} milliseconds @param {unknown} [value] @param {{ signal?: AbortSignal }} options */
const sleep = (milliseconds, value, { signal } = {}) =>
  new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = new Timer(() => resolve(value), milliseconds, false);
    signal?.addEventListener("abort", () => {
      timer.close();
      reject(signal.reason);
    });
  });

/** @param {Parameters<typeof sleep>} given */
async function* ticks(...given) {
  while (true) yield await sleep(...given);
}

export function install() {
  const replaced = {
    setTimeout: Object.assign(setter(false), { [promisify.custom]: sleep }),
    setInterval: setter(true),
    clearTimeout: clear,
    clearInterval: clear,
  };
  Object.assign(globalThis, replaced);
  Object.assign(timers, replaced);
  Object.assign(promised, { setTimeout: sleep, setInterval: ticks });
  promised.scheduler.wait = (milliseconds, options) =>
    sleep(milliseconds, undefined, options).then(() => {});
  AbortSignal.timeout = (milliseconds) => {
    const controller = new AbortController();
    const reason = new DOMException("The operation timed out", "TimeoutError");
    new Timer(() => controller.abort(reason), milliseconds, false).unref();
    return controller.signal;
  };
  performance.now = () => clock.monotonic * 1000;
  Date.now = () => Math.round(clock.now * 1000);
  globalThis.Date = new Proxy(Date, {
    construct: (target, given, made) =>
      Reflect.construct(target, given.length ? given : [Date.now()], made),
    apply: () => new Date().toString(),
  });
  Date.prototype.constructor = Date;
}
