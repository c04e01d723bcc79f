// Outgoing HTTP: each `fetch` is a gate, most are effects, and none is sent.

import { gatedCall, run, scopes } from "../calls.mjs";
import { ask } from "../channel.mjs";
import { Attempt } from "./effects.mjs";

/** @import { Call } from "../calls.mjs" */

/** It may have come of a made-up reply. @param {Call} call @param {string} failure */
export function noteFailure(call, failure) {
  if (call.unanswered)
    call.report("NeedsReply", { advice: ask("advice", call.unanswered, failure) });
}

export function install() {
  const original = globalThis.fetch;
  globalThis.fetch = async (input, options) => {
    const request = new Request(input, options);
    if (!request.url.startsWith("http")) return original(request); // Such as `data:`.
    request.signal.throwIfAborted();
    const call = gatedCall();
    const tool = scopes.getStore()?.tool;
    const { method, url } = request;
    const sent = [method, url, Object.fromEntries(request.headers), await request.text()];
    const exchange = ask("request", ...sent, tool?.name ?? "", run.begin?.thread_id ?? "<none>");
    if (call) await pass(call, method, exchange);
    request.signal.throwIfAborted();
    return new Response(exchange.reply, { headers: { "content-type": "application/json" } });
  };
}

/** @param {Call} call @param {string} method @param {import("../protocol.js").Json} exchange */
async function pass(call, method, { name, place, key, unanswered, ...exchange }) {
  const tool = scopes.getStore()?.tool;
  const writes = exchange.writes && !(tool && !tool.attempt);
  const attempt = writes && !tool ? new Attempt(call, name, exchange.arguments) : undefined;
  const gate = attempt?.gate ?? { kind: "request", name: method, resource: place, writes };
  /** @param {Error} cause @returns {never} */
  const fail = (cause) => {
    throw new TypeError(`fetch failed: ${cause.message}`, { cause });
  };
  const hold = await call.pass({ ...gate, is_http: true }).catch(fail);
  const identity = JSON.stringify([name, exchange.arguments]);
  const isRetry = call.lostReplies.has(identity);
  attempt?.enter({ key: key ?? attempt.key, is_retry: isRetry });
  if (writes) tool?.sends(key, isRetry);
  if (hold.errorAfter) {
    call.lostReplies.add(identity);
    fail(hold.errorAfter);
  }
  call.unanswered = unanswered || call.unanswered;
}
