// Adds a few lines to some modules as they load, in whichever copy and format the app has them.
// No line moves, so an error still names the right one.

import { fileURLToPath } from "node:url";

/** @import { Foreign, Substitution } from "../protocol.js" */

/** Where the added lines find `patches` of `hooks.mjs`. */
export const PATCHES = 'globalThis[Symbol.for("thawline")]';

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

/** tsx puts a function round the whole of such a module. */
const COMPILED_COMMONJS = /^(__filename=.*?\(\(\)=>\{\n)(.*)(\n\}\)\(\).*)$/s;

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
  let result = source;
  for (const [path, line] of LIBRARIES) {
    const added = line.replace(/\$|FILE/g, (word) =>
      word === "$" ? PATCHES : JSON.stringify(file),
    );
    if (path.test(file)) result += `\n;${added};`;
  }
  const own = substitutions.filter((one) => one.file === file);
  const [, before = "", inner, after = ""] = COMPILED_COMMONJS.exec(result) ?? ["", "", result];
  const heads = new Set(own.map(({ dotted }) => dotted.split(".")[0]));
  return before + [...heads].reduce((text, head) => substituted(text, file, head), inner) + after;
}

/**
 * The name gets its substitute where it is defined, so that nothing can hold on to the original.
 * @param {string} source @param {string} file @param {string} name
 */
function substituted(source, file, name) {
  const word = name.replaceAll("$", "\\$");
  const place = `${JSON.stringify(file)}, "${name}"`;
  const replace = (/** @type {string} */ value) => `${PATCHES}.substitute(${place}, ${value})`;
  // A pattern is matched after the value is known, which spares finding where its expression ends.
  let result = source.replace(
    new RegExp(`\\b(const|let|var)\\s+${word}\\s*=(?!=)`, "g"),
    (_, keyword) =>
      `${keyword} {[Symbol()]: ${name} = ${replace(`${PATCHES}.value`)}} = ${PATCHES}.value =`,
  );
  if (
    new RegExp(
      `(?:^|[;{}]|\\bexport(?:\\s+default)?)\\s*(?:async\\s+)?function\\s+${word}\\s*\\(`,
      "m",
    ).test(source)
  ) {
    const start = /^(#!.*\n)?(\s*["']use strict["'];?)?/;
    result = result.replace(
      start,
      (found) => `${found};if (typeof ${name} === "function") ${name} = ${replace(name)};`,
    );
  }
  const bound = `typeof ${name} === "undefined" ? undefined : ${name}`;
  const exported = 'typeof module === "object" ? module.exports : undefined';
  return `${result}\n;${PATCHES}.loaded(${place}, ${bound}, ${exported});`;
}

/** @param {string} url @param {Foreign} loaded */
export function rewrittenModule(url, loaded) {
  const file = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (!(loaded.source && isWanted(file))) return loaded;
  return { ...loaded, source: rewritten(Buffer.from(loaded.source).toString(), file) };
}

/** @param {string} url @param {Foreign} context @param {Function} next */
export const load = async (url, context, next) => rewrittenModule(url, await next(url, context));
