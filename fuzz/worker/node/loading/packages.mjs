// Finds the app's own packages, and imports its files.

import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { UsageError } from "../channel.mjs";

/** @import { Foreign } from "../protocol.js" */

/** @type {Map<string, Foreign>} */
const imported = new Map();

/** @param {string} file */
export const isTypeScript = (file) => /\.[cm]?ts$/.test(file);

/** The file that `require` would load. @param {string} from @param {string} specifier */
export function locate(from, specifier) {
  try {
    return createRequire(from).resolve(specifier);
  } catch {
    const name = /^(@[^/]+\/)?[^/]+/.exec(specifier)?.[0];
    throw new UsageError(`the app needs a package to be fuzzed: npm install --save-dev ${name}`);
  }
}

/**
 * One of LangChain's modules, in the same format as `peer`, so that the app has no second copy.
 * @param {string} peer @param {string} specifier @returns {Promise<Foreign>}
 */
export async function importBeside(peer, specifier, from = peer) {
  const key = `${peer} ${specifier}`;
  if (!imported.has(key)) {
    const file = locate(from, specifier);
    const url = pathToFileURL(file.replace(/\.cjs$/, ".js")).href;
    imported.set(key, peer.endsWith(".cjs") ? createRequire(from)(file) : await import(url));
  }
  return imported.get(key);
}

/** The nearest `package.json`. @param {string} file @returns {Foreign} */
export function packageOf(file) {
  const folder = dirname(file);
  const manifest = join(folder, "package.json");
  if (existsSync(manifest)) return JSON.parse(readFileSync(manifest, "utf8").trimStart());
  return folder === file ? {} : packageOf(folder);
}

/** @param {string} from */
export async function registerTypeScript(from) {
  const url = pathToFileURL(locate(from, "tsx/esm/api").replace(/\.cjs$/, ".mjs"));
  (await import(url.href)).register();
  createRequire(from)("tsx/cjs/api").register();
}

/** What the file exports. @param {string} file @returns {Promise<Foreign>} */
export async function importFile(file) {
  const isCommonJs =
    /\.c[jt]s$/.test(file) || (file.endsWith(".ts") && packageOf(file).type !== "module");
  if (isCommonJs) return createRequire(file)(file);
  const exported = await import(pathToFileURL(file).href);
  return { ...(exported.default?.constructor === Object && exported.default), ...exported };
}
