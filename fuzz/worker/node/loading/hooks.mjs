// Puts gates into the app's packages as they load, as ES modules or as CommonJS.

import Module from "node:module";
import { settings } from "../channel.mjs";
import * as models from "../gates/models.mjs";
import { watchedInterrupt } from "../gates/nodes.mjs";
import { installClient, installPool } from "../gates/pg.mjs";
import { withoutBatching } from "../gates/store.mjs";
import * as tools from "../gates/tools.mjs";
import { idMakers } from "../randomness.mjs";
import { PATCHES } from "./definitions.mjs";
import { initialize, rewritten, rewrittenModule } from "./rewriting.mjs";
import { made, placed, run } from "./substitutes.mjs";

/** @import { Foreign } from "../protocol.js" */

/** What has been given its gates. `langgraph` is a file of the copy that was loaded first. */
export const seen = { langgraph: "", tools: false, pg: false };

/** What the lines that `rewriting.mjs` adds may call. */
const patches = {
  /** @param {Foreign} original @param {string} file */
  interrupt(original, file) {
    seen.langgraph ||= file;
    return watchedInterrupt(original);
  },
  /** @param {Foreign} StructuredTool */
  tools(StructuredTool) {
    seen.tools = true;
    tools.install(StructuredTool);
  },
  /** @param {Foreign} Client */
  client(Client) {
    seen.pg = true;
    installClient(Client);
  },
  /** @param {() => unknown} last @param {() => void} reset */
  ids: (last, reset) => idMakers.push({ last, reset }),
  models: models.install,
  batching: withoutBatching,
  pool: installPool,
  made,
  placed,
  run,
};

/** Call after a compiler of TypeScript has been registered, so that these hooks get its output. */
export function install() {
  Object.defineProperty(globalThis, PATCHES, { value: patches });
  initialize(settings.substitutions);
  /** @type {Foreign} */
  const { prototype, register, registerHooks } = Module;
  const compile = prototype._compile;
  /** @param {string} source @param {string} file @param {unknown[]} rest */
  prototype._compile = function (source, file, ...rest) {
    return compile.call(this, rewritten(source, file), file, ...rest);
  };
  if (!registerHooks) {
    register("./rewriting.mjs", import.meta.url, { data: settings.substitutions });
    return;
  }
  registerHooks({
    /** @param {string} url @param {Foreign} context @param {Function} next */
    load(url, context, next) {
      const result = next(url, context);
      return /^(module|commonjs)$/.test(result.format) ? rewrittenModule(url, result) : result;
    },
  });
}
