// The Store that a graph runs on: LangGraph's own, in the run's database, with a gate for each use.

import { gatedCall, within } from "../calls.mjs";
import { plain } from "../values.mjs";

/** @import { Foreign } from "../protocol.js" */

/**
 * LangGraph collects operations in a loop that polls, where none could be told from another.
 * @param {Foreign} Batched
 */
export function withoutBatching(Batched) {
  Batched.prototype.start = () => {};
  /** @param {Foreign} operation */
  Batched.prototype.enqueueOperation = async function (operation) {
    return (await this.store.batch([operation]))[0];
  };
}

/** @param {Foreign} store */
export function addGates(store) {
  const batch = store.batch.bind(store);
  /** @param {Foreign[]} operations */
  store.batch = async (operations) => {
    const call = gatedCall();
    const writes = operations.some((one) => "value" in one);
    const name = writes ? "INSERT" : "SELECT";
    await call?.pass({ kind: "sql", name, resource: "store", writes, of_store: true });
    const results = await within({ hasNoGates: true }, () => batch(operations));
    for (const one of operations) {
      const path = one.namespacePrefix ?? (one.namespace && [...one.namespace, one.key]);
      const used = { path, writes: "value" in one, value: plain(one.value) };
      if (path)
        call?.report("StoreUsed", { ...used, branch: call.branch(), name: plain(path.join("/")) });
    }
    return results;
  };
  return store;
}
