// Random numbers and ids that repeat from run to run. Outside a call they stay real.

import nodeCrypto from "node:crypto";
import { scopes } from "./calls.mjs";

/** @import { Foreign } from "./protocol.js" */

/** @type {{ last: () => unknown, reset: () => void }[]} Of each loaded copy of a maker of ids. */
export const idMakers = [];

/** @type {nodeCrypto.Cipheriv | undefined} */
let stream;

/** @param {string} seed */
export function reseed(seed) {
  const key = nodeCrypto.createHash("sha256").update(seed).digest();
  stream = nodeCrypto.createCipheriv("aes-256-ctr", key, Buffer.alloc(16));
  for (const maker of idMakers) maker.reset();
}

/** Changes whenever LangGraph makes a checkpoint's id. */
export const lastIdMade = () => String(idMakers.map((maker) => maker.last()));

/** @param {number} count */
const bytes = (count) => stream?.update(Buffer.alloc(count)) ?? Buffer.alloc(count);

/** @param {ArrayBufferView} view */
function fill(view) {
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength).set(bytes(view.byteLength));
  return view;
}

function uuid() {
  const hex = bytes(16).toString("hex");
  return hex.replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-");
}

/** @param {Foreign} owner @param {string} name @param {(...given: Foreign[]) => unknown} seeded */
function replace(owner, name, seeded) {
  const original = owner[name];
  /** @this {unknown} @param {Foreign[]} given */
  owner[name] = function (...given) {
    const isSeeded =
      scopes.getStore()?.call &&
      given.length <= seeded.length &&
      typeof given.at(-1) !== "function";
    return isSeeded ? seeded(...given) : original.apply(this, given);
  };
}

export function install() {
  replace(Math, "random", () => bytes(6).readUIntBE(0, 6) / 2 ** 48);
  replace(Object.getPrototypeOf(crypto), "getRandomValues", fill);
  replace(Object.getPrototypeOf(crypto), "randomUUID", uuid);
  replace(nodeCrypto, "randomUUID", uuid);
  replace(nodeCrypto, "randomBytes", bytes);
  replace(nodeCrypto, "randomFillSync", fill);
  replace(nodeCrypto, "randomInt", (one, other) => {
    const [least, limit] = other === undefined ? [0, one] : [one, other];
    return least + Math.floor(Math.random() * (limit - least));
  });
}
