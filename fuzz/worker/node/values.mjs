// Turns an app's values and errors into plain JSON that is the same in every correct run.

import { createHash } from "node:crypto";
import { relative } from "node:path";
import { fileURLToPath } from "node:url";

/** @import { Foreign, Json, Shown } from "./protocol.js" */

const DEPTH_MAX = 40;
const MESSAGE_LENGTH_MAX = 600;
const ID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b/g;
const TIME = /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?/g;
const FRAME = /^\s+at (?:(?:async )?(.+?) \()?(?:async )?((?:file:\/\/)?\/.+?):(\d+):\d+\)?$/gm;
const OWN_FOLDER = fileURLToPath(new URL(".", import.meta.url));

let threadId = "<none>";

/** Each run has a new one, and an app may keep it in its state. @param {string} id */
export function hideThreadId(id) {
  threadId = id;
}

/**
 * A value and its copy that went through the saver give the same.
 * @param {Foreign} value @returns {Json}
 */
export function plain(value, depth = 0) {
  /** @param {Foreign} part */
  const inner = (part) => plain(part, depth + 1);
  if (depth > DEPTH_MAX) return "<deep>";
  if (typeof value === "string") {
    return value.replaceAll(threadId, "<thread>").replace(ID, "<id>").replace(TIME, "<time>");
  }
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  if (typeof value === "boolean") return value;
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null) return null;
  if (typeof value._getType === "function") return plainMessage(value, inner);
  if (value instanceof Error) return { message: inner(value.message) };
  if (typeof value.toJSON === "function") return inner(value.toJSON());
  if (Array.isArray(value) || value instanceof Set || value instanceof Uint8Array) {
    return [...value].map(inner);
  }
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  /** @type {Map<string, Json>} */
  const parts = new Map();
  for (const [key, part] of entries) {
    if (part === undefined || typeof part === "function") continue;
    let name = plain(String(key));
    while (parts.has(name)) name += "'"; // Two keys that were ids.
    parts.set(name, inner(part));
  }
  return Object.fromEntries([...parts].sort(([one], [other]) => (one < other ? -1 : 1)));
}

/** @param {Foreign} message @param {(part: Foreign) => Json} inner */
function plainMessage(message, inner) {
  /** @type {Foreign[]} */
  const calls = message.tool_calls ?? [];
  return {
    role: message._getType(),
    content: inner(message.content),
    ...(calls.length && { tool_calls: calls.map(({ name, args }) => inner({ name, args })) }),
  };
}

/** @param {Foreign} value */
export function fingerprint(value) {
  const text = JSON.stringify(plain(value));
  return createHash("sha256").update(text).digest().readUIntBE(0, 6);
}

/** @param {Foreign} question @returns {Shown} */
export const show = (question) => ({
  id: question.id ?? "",
  payload: plain(question.value),
  original: "",
});

/** The places that an error came through, but for this worker's. @param {Foreign} error */
export function framesOf(error) {
  return [...String(error?.stack).matchAll(FRAME)]
    .map(([, name = "", place, line]) => ({
      name,
      file: place.startsWith("file:") ? fileURLToPath(place) : place,
      line,
    }))
    .filter(({ file }) => !file.startsWith(OWN_FOLDER));
}

/** @param {{ file: string }} frame */
export const isOwn = ({ file }) => !file.includes("/node_modules/");

/** @param {Foreign} error @returns {string} */
export const nameOf = (error) => String(error?.name ?? "Error");

/** The message on one line, and the user's own line that it came from. @param {Foreign} error */
export function explain(error) {
  const whole = String(error?.message ?? error)
    .replace(/\s+/g, " ")
    .trim();
  const message =
    whole.slice(0, MESSAGE_LENGTH_MAX) + (whole.length > MESSAGE_LENGTH_MAX ? "…" : "");
  const frame = framesOf(error).find(isOwn);
  return frame ? `${message} (${relative(".", frame.file)}, line ${frame.line})` : message;
}
