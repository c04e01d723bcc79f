// Watches a graph from outside: a callback handler for its nodes, and `interrupt()`.

import { currentNamespace, gatedCall, scopes, taskId } from "../calls.mjs";
import { nameOf, plain, show } from "../values.mjs";

/** @import { Call } from "../calls.mjs" */
/** @import { Foreign } from "../protocol.js" */

/** Hears LangChain's callbacks for one call. @param {Call} call @param {boolean} hasInput */
export function watcherFor(call, hasInput) {
  /** @type {Map<string, string>} By run id. */
  const namespaces = new Map();
  /** @type {Map<string, string>} By namespace. */
  const paths = new Map();
  const taskRuns = new Set();

  /** @param {string} runId @param {Foreign} result @param {string} error */
  function ended(runId, result, error) {
    if (!taskRuns.delete(runId) || call.ended) return;
    const targets = [result]
      .flat()
      .flatMap((one) => (one?.lg_name === "Command" ? (one.goto ?? []) : []));
    const goto = targets.map((one) => String(one.node ?? one));
    call.report("TaskLeft", { namespace: namespaces.get(runId), error, goto });
  }

  return {
    name: "thawline",
    awaitHandlers: true,
    raiseError: true,
    copy() {
      return this;
    },

    /** @param {Foreign[]} given */
    async handleChainStart(...given) {
      const [, , runId, parentRunId, , metadata] = given;
      const namespace = metadata?.langgraph_checkpoint_ns ?? "";
      const parent = namespaces.get(parentRunId);
      namespaces.set(runId, namespace);
      if (!namespace && parent === undefined) call.report("RunBegan", { with_input: hasInput });
      if (!namespace || parent === undefined || parent === namespace || call.ended) return;
      // A `Send` is [push, index, ...]; a call of a `task` is [push, caller's path, index, ...].
      const [how, second, third] = metadata.langgraph_path ?? [];
      const is_call = how === "__pregel_push" && typeof second !== "number";
      const segment =
        metadata.langgraph_node + (how === "__pregel_push" ? `[${is_call ? third : second}]` : "");
      const task = [paths.get(parent), segment].filter(Boolean).join("/");
      const step = metadata.langgraph_step;
      const isStart = segment === "__start__";
      paths.set(namespace, task);
      call.tasks.set(taskId(namespace), { task, step, namespace: isStart ? "" : namespace });
      call.positions.set(namespace, 0);
      call.report("TaskEntered", { namespace, parent, segment, step, is_call });
      if (isStart) return;
      taskRuns.add(runId);
      await call.pass({ kind: "node", task, step });
    },

    /** @param {Foreign} result @param {string} runId */
    handleChainEnd: (result, runId) => ended(runId, result, ""),

    /** @param {Foreign} error @param {string} runId */
    handleChainError: (error, runId) => ended(runId, null, nameOf(error)),
  };
}

/** @param {(...given: Foreign[]) => Foreign} original */
export function watchedInterrupt(original) {
  /** @param {Foreign[]} given */
  return function interrupt(...given) {
    const call = gatedCall();
    if (!call) return original(...given);
    const namespace = currentNamespace();
    const position = call.positions.get(namespace) ?? 0;
    call.positions.set(namespace, position + 1);
    const tool = scopes.getStore()?.tool;
    const how = tool?.takeAct();
    if (tool && how) call.report("Acted", { namespace, position, tool: tool.name, how });
    try {
      const answer = original(...given);
      call.report("Heard", { namespace, position, payload: plain(given[0]), value: plain(answer) });
      return answer;
    } catch (/** @type {Foreign} */ error) {
      if (error?.interrupts)
        call.report("Raised", { namespace, position, shown: show(error.interrupts[0]) });
      throw error;
    }
  };
}
