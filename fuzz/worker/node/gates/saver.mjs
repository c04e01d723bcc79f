// Makes each call of a saver a gate, and reports the checkpoints that it loads and saves.

import { currentCall, gatedCall, run, scopes, within } from "../calls.mjs";
import { fingerprint } from "../values.mjs";

/** @import { Call } from "../calls.mjs" */
/** @import { Foreign } from "../protocol.js" */

/** Gates have the names of Python's methods, so that one case format serves both. */
const METHODS = {
  getTuple: "get_tuple",
  getDeltaChannelHistory: "get_delta_channel_history",
  put: "put",
  putWrites: "put_writes",
  deleteThread: "delete_thread",
};
const LANGGRAPHS_OWN = /^(__|branch:|join:)/;
const ROUTE = "branch:to:";
/** That of a thread with no input yet. */
export const BLANK_STEP = -2;

/** @param {Foreign} Saver */
export function install(Saver) {
  for (const [method, name] of Object.entries(METHODS)) {
    const original = Saver.prototype[method];
    if (!original) continue;
    /** @param {Foreign[]} given */
    Saver.prototype[method] = async function (...given) {
      const body = () => original.apply(this, given);
      const call = scopes.getStore()?.saverCall ? undefined : gatedCall();
      const result = await (call ? gated(call, name, given, body) : body());
      if (name === "get_tuple" && result) reportRead(result);
      return result;
    };
  }
}

/** @param {Call} call @param {string} name @param {Foreign[]} given @param {() => Promise<Foreign>} body */
async function gated(call, name, given, body) {
  const [config, second, third] = given;
  const { thread_id, checkpoint_ns: namespace = "", checkpoint_id } = config?.configurable ?? {};
  const isOnThread = thread_id === run.begin.thread_id;
  const graph = namespace.replace(/:[^|]*/g, "").replaceAll("|", "/");
  const place = name === "put_writes" ? call.place(third) : { task: graph, step: third?.step };
  const writes = !name.startsWith("get");
  const hold = await call.pass({ kind: "saver", name, resource: "checkpoints", writes, ...place });
  const checkpoint = name === "put" &&
    isOnThread && {
      namespace,
      id: second.id,
      parent: checkpoint_id && checkpoint_id !== second.id ? checkpoint_id : null,
      step: third.step ?? -1,
      // One that nothing has written yet has no version, and is not stored.
      channels: Object.keys(second.channel_values).filter((one) => one in second.channel_versions),
    };
  if (checkpoint) {
    const changed = held(second, given[3]);
    call.report("PutSeen", { checkpoint, is_done: false, changed, source: third.source });
  }
  const result = await within({ saverCall: hold.gate }, body);
  if (checkpoint) call.report("PutSeen", { checkpoint, is_done: true });
  if (isOnThread && !namespace) {
    if (name === "put_writes") reportWrites(call, checkpoint_id, second, third);
    if (name === "get_tuple") {
      const step = result ? (result.metadata?.step ?? -1) : BLANK_STEP;
      call.report("RootLoaded", {
        checkpoint: step === BLANK_STEP ? null : result.checkpoint.id,
        step,
      });
    }
  }
  if (hold.errorAfter) throw hold.errorAfter;
  return result;
}

/** @param {Foreign} checkpoint @param {Record<string, unknown>} versions */
function held({ channel_values: values }, versions = {}) {
  return Object.entries(versions)
    .filter(([channel]) => !LANGGRAPHS_OWN.test(channel))
    .map(([channel, version]) => ({
      channel,
      version: String(version),
      digest: channel in values ? fingerprint(values[channel]) : null,
    }));
}

/** @param {Foreign} saved */
function reportRead({ config: { configurable }, checkpoint }) {
  if (configurable.thread_id !== run.begin?.thread_id) return;
  const values = held(checkpoint, checkpoint.channel_versions).filter((one) => one.digest !== null);
  currentCall()?.report("ReadBack", {
    namespace: configurable.checkpoint_ns,
    id: checkpoint.id,
    values,
  });
}

/** @param {Call} call @param {string} checkpoint @param {[string, Foreign][]} writes @param {string} id */
function reportWrites(call, checkpoint, writes, id) {
  const namespace = call.tasks.get(id)?.namespace;
  if (!namespace || writes.some(([channel]) => ["__error__", "__interrupt__"].includes(channel)))
    return;
  const keys = new Set();
  const routes = new Set();
  for (const [channel, value] of writes) {
    if (channel.startsWith(ROUTE)) routes.add(channel.slice(ROUTE.length));
    else if (channel === "__pregel_tasks") routes.add(value.node);
    else if (!LANGGRAPHS_OWN.test(channel) && value !== undefined && value?.length !== 0)
      keys.add(channel);
  }
  call.report("WritesPut", {
    namespace,
    checkpoint,
    keys: [...keys].sort(),
    routes: [...routes].sort(),
  });
}
