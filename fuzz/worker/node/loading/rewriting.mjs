// Changes some modules as they load, in whichever copy and format the app has them.

import { fileURLToPath } from "node:url";
import { PATCHES, withSubstitutes } from "./definitions.mjs";

/** @import { Foreign, Substitution } from "../protocol.js" */

/** @type {[RegExp, string][]} `$` stands for the patches, and `FILE` for the module's path. */
const LIBRARIES = [
  [
    /@langchain\/langgraph\/dist\/interrupt\.c?js$/,
    "interrupt = $.interrupt(interrupt, FILE); if (FILE.endsWith('.cjs')) exports.interrupt = interrupt",
  ],
  [/@langchain\/core\/dist\/tools\/index\.c?js$/, "$.tools(StructuredTool)"],
  [/@langchain\/core\/dist\/language_models\/chat_models\.c?js$/, "$.models(BaseChatModel, FILE)"],
  [/@langchain\/langgraph-checkpoint\/dist\/store\/batch\.c?js$/, "$.batching(AsyncBatchedStore)"],
  [
    /@langchain\/langgraph-checkpoint\/dist\/id\.c?js$/,
    "if (typeof lastMsecs === 'number') $.ids(() => [lastMsecs, lastNsecs], () => { lastMsecs = 0 })",
  ],
  [
    /@langchain\/core\/dist\/utils\/uuid\/v7\.c?js$/,
    "if (typeof _state === 'object') $.ids(() => 0, () => { delete _state.msecs; delete _state.seq })",
  ],
  [/\/pg\/lib\/client\.js$/, "$.client(Client)"],
  [/\/pg-pool\/index\.js$/, "$.pool(Pool)"],
];

/** @type {Substitution[]} */
let substitutions = [];

/** Node also calls this in the thread of the loader. @param {Substitution[]} given */
export function initialize(given) {
  substitutions = given;
}

/** @param {string} file */
const isWanted = (file) =>
  substitutions.some((one) => one.file === file) || LIBRARIES.some(([path]) => path.test(file));

/** @param {string} source JavaScript, so TypeScript must have been compiled. @param {string} file */
export function rewritten(source, file) {
  if (!isWanted(file) || source.includes(PATCHES)) return source;
  /** @type {[number, string][]} */
  const own = substitutions.flatMap((one, number) =>
    one.file === file ? [[number, one.dotted]] : [],
  );
  let result = own.length ? withSubstitutes(source, own) : source;
  for (const [path, line] of LIBRARIES) {
    const added = line.replace(/\$|FILE/g, (word) =>
      word === "$" ? PATCHES : JSON.stringify(file),
    );
    if (path.test(file)) result += `\n;${added};`;
  }
  return result;
}

/** @param {string} url @param {Foreign} loaded */
export function rewrittenModule(url, loaded) {
  const file = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (!(loaded.source && isWanted(file))) return loaded;
  return { ...loaded, source: rewritten(Buffer.from(loaded.source).toString(), file) };
}

/** @param {string} url @param {Foreign} context @param {Function} next */
export const load = async (url, context, next) => rewrittenModule(url, await next(url, context));
