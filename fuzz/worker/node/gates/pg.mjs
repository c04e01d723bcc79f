// Makes each statement of `pg` a gate, and notices when Postgres has it wait for a lock.

import { AsyncResource } from "node:async_hooks";
import { currentCall, gatedCall, run, scopes } from "../calls.mjs";
import { ask, settings } from "../channel.mjs";
import { clearRealTimeout, setRealTimeout } from "../clock.mjs";
import { gatedSockets, refuse } from "../confinement.mjs";

/** @import { Call } from "../calls.mjs" */
/** @import { Foreign, Gate } from "../protocol.js" */
/** @typedef {{ name: string, status: string, call?: Call }} Session */

// Only how soon to ask the server whether a silent statement is blocked; never what happens.
const ASK_AFTER_MILLISECONDS = 3;
const STATEMENTS_KEPT_MAX = 1024;

/** @type {Set<string>} The connections of this worker that wait for a lock. */
export const blockedHere = new Set();
/** @type {Map<Foreign, Session>} By client. */
const sessions = new Map();
/** @type {Map<string, { gate: Gate | null, text: string }>} */
const statements = new Map();
let connections = 0;

/** @param {Call} call */
export const isInTransaction = (call) =>
  [...sessions.values()].some((session) => session.call === call && session.status !== "I");

/** @param {Foreign} Pool */
export function installPool(Pool) {
  const { connect } = Pool.prototype;
  /** @param {Function} [callback] */
  Pool.prototype.connect = function (callback) {
    this.options.idleTimeoutMillis = 0;
    // A full pool calls back on behalf of whoever released a client.
    return connect.call(this, callback && AsyncResource.bind(/** @type {Foreign} */ (callback)));
  };
}

/** @param {Foreign} Client */
export function installClient(Client) {
  const { connect, query, end } = Client.prototype;
  // A socket keeps the worker busy only while a reply is due.
  Client.prototype.ref = Client.prototype.unref = () => {};

  /** @param {Function} [callback] */
  Client.prototype.connect = function (callback) {
    adopt(this, new Client(settings.url));
    // Outside the call, since only some runs need a new connection, and a login draws randomness.
    const connected = scopes
      .run({}, () => connect.call(this))
      .finally(() => this.connection.stream.unref());
    return orCallback(connected, callback);
  };

  /** @param {Foreign[]} given */
  Client.prototype.end = function (...given) {
    this.connection.stream.ref?.();
    return end.apply(this, given);
  };

  /** @param {Foreign} first @param {Foreign[]} rest */
  Client.prototype.query = function (first, ...rest) {
    if (typeof first?.submit === "function") {
      refuse("read from Postgres through a cursor or a stream", "use a plain query");
    }
    const callback = rest.find((one) => typeof one === "function") ?? first?.callback;
    const values = rest.filter((one) => typeof one !== "function");
    const sent = gated(this, typeof first === "string" ? first : first.text, (text) =>
      query.call(
        this,
        typeof first === "string" ? text : { ...first, text, callback: undefined },
        ...values,
      ),
    );
    return orCallback(sent, callback);
  };
}

/** @param {Promise<unknown>} promise @param {Function} [callback] */
function orCallback(promise, callback) {
  if (!callback) return promise;
  promise.then(
    (result) => callback(null, result),
    (error) => callback(error),
  );
}

/** @param {Foreign} client @param {Foreign} own One for the run's database. */
function adopt(client, own) {
  if (["host", "port", "database"].some((key) => client[key] !== own[key])) {
    refuse(
      `connect to the Postgres at ${client.host}`,
      "point it at the run's database, as with --env DATABASE_URL={dsn}",
    );
  }
  /** @type {Session} */
  const session = { name: `${settings.tag}${++connections}.`, status: "I" };
  client.connectionParameters.application_name = session.name;
  client.connection.prependListener("readyForQuery", (/** @type {Foreign} */ { status }) => {
    session.status = status;
  });
  client.once("end", () => sessions.delete(client));
  sessions.set(client, session);
  gatedSockets.add(client.connection.stream);
}

/** @param {Foreign} client @param {string} written @param {(text: string) => Promise<unknown>} send */
async function gated(client, written, send) {
  if (statements.size > STATEMENTS_KEPT_MAX) statements.clear();
  const { gate, text } = statements.get(written) ?? ask("statement", written ?? "");
  statements.set(written, { gate, text });
  const { saverCall, hasNoGates } = scopes.getStore() ?? {};
  if (gate && !hasNoGates) await gatedCall()?.pass({ ...gate, within: saverCall });
  try {
    return await untilReplied(client, send(text));
  } finally {
    if (run.blocked.length || blockedHere.size) ask("settle", [...run.blocked, ...blockedHere]);
  }
}

/**
 * A reply that a lock has held up is handed over only when the scheduler takes up its call again.
 * @param {Foreign} client @param {Promise<unknown>} reply
 */
async function untilReplied(client, reply) {
  const call = currentCall();
  const session = sessions.get(client) ?? { name: "", status: "I" };
  const replied = reply.then(
    () => true,
    () => true,
  );
  session.call = call;
  while (true) {
    /** @type {Foreign} */
    let timer;
    const silence = new Promise((resolve) => {
      timer = setRealTimeout(resolve, ASK_AFTER_MILLISECONDS, false);
    });
    const hasReplied = await Promise.race([replied, silence]);
    clearRealTimeout(timer);
    if (hasReplied) return reply;
    if (call && ask("lock_awaited", session.name)) {
      blockedHere.add(session.name);
      const earlier = call.lockWaits.get(session.name);
      await new Promise((resolve) =>
        call.lockWaits.set(session.name, () => {
          earlier?.();
          resolve(null);
        }),
      );
      blockedHere.delete(session.name);
    }
  }
}
