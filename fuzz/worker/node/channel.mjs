// The connections to the driver and to the sidecar. Both block, so nothing else runs meanwhile.

import { readSync, writeSync } from "node:fs";

/** @import { Json } from "./protocol.js" */

const VERSION = 1;
const HEADER_BYTES = 4;
const [DRIVER, SIDECAR, NARRATION] = process.argv.slice(2).map(Number);
const exit = process.exit.bind(process);

/** The target is at fault, and the message says what to do. */
export class UsageError extends Error {}

/** @param {number} descriptor @param {number} length */
function readBytes(descriptor, length) {
  const bytes = Buffer.alloc(length);
  for (let done = 0; done < length; ) {
    const count = readSync(descriptor, bytes, done, length - done, null);
    if (!count) exit(0); // The other end has gone.
    done += count;
  }
  return bytes;
}

/** @param {number} descriptor @returns {Json} */
function read(descriptor) {
  const length = readBytes(descriptor, HEADER_BYTES).readUInt32BE();
  return JSON.parse(readBytes(descriptor, length).toString());
}

/** @param {number} descriptor @param {Json} message */
function write(descriptor, message) {
  const bytes = Buffer.from(" ".repeat(HEADER_BYTES) + JSON.stringify(message));
  bytes.writeUInt32BE(bytes.length - HEADER_BYTES);
  for (let done = 0; done < bytes.length; ) done += writeSync(descriptor, bytes, done);
}

export const receive = () => read(DRIVER);

/** @param {Json} answer */
export const send = (answer) => write(DRIVER, { version: VERSION, ...answer });

/** Leave the last gate where the driver can read it after a hang. @param {string} label */
export const narrate = (label) => writeSync(NARRATION, `${label}\n`, 0);

/**
 * Call a method of `Sidecar` in `sidecar.py`.
 * @param {string} method @param {Json[]} given @returns {Json}
 */
export function ask(method, ...given) {
  write(SIDECAR, [method, given]);
  const { result, error, is_usage } = read(SIDECAR);
  if (error) {
    send(is_usage ? { type: "Unusable", message: error } : { type: "Broken", traceback: error });
    exit(0);
  }
  return result;
}

/** @type {import("./protocol.js").Settings} */
export const settings = ask("settings");
