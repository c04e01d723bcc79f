// Finds where a module defines what `--effect` or `--stub` names, and changes it there.
// A function gets a new body, so that it is replaced for whatever holds it, however early.

import { createRequire } from "node:module";

/** @import { Foreign } from "../protocol.js" */
/** @typedef {{ start: number, end: number, text: string }} Edit */

/** The global through which the changed code calls back. It is short, to fit in a short body. */
export const PATCHES = "$thawline";

const ALIASES_MAX = 20;

/** Node's own copy of the parser acorn, since the app may have none. @param {string} source */
function parse(source) {
  const acorn = createRequire(import.meta.url)("internal/deps/acorn/acorn/dist/acorn");
  const options = { ecmaVersion: "latest", allowHashBang: true, allowReturnOutsideFunction: true };
  try {
    return acorn.parse(source, { ...options, sourceType: "module" });
  } catch {
    return acorn.parse(source, options);
  }
}

/**
 * One that cannot be found is left alone, and so never says that it is in place.
 * @param {string} source @param {[number, string][]} wanted The number and the dotted name of each.
 */
export function withSubstitutes(source, wanted) {
  const program = parse(source);
  // tsx puts a function round the whole of a CommonJS module.
  const wrapper = source.startsWith("__filename=") && program.body.at(-1).expression?.callee?.body;
  const definitions = definitionsIn((wrapper || program).body);
  for (const name of reassignedIn(program)) definitions.delete(name);
  /** @type {Edit[]} */
  const edits = [];
  for (const [number, dotted] of wanted) {
    const [head, ...path] = dotted.split(".");
    const found = descend(definitions.get(head), path, definitions);
    if (found) edits.push(...editsFor(found.node, found.path, number, source));
  }
  edits.sort((one, other) => other.start - one.start);
  const apply = (/** @type {string} */ text, /** @type {Edit} */ edit) =>
    text.slice(0, edit.start) + edit.text + text.slice(edit.end);
  return edits.reduce(apply, source);
}

/** By name, what is defined at the top level. @param {Foreign[]} statements */
function definitionsIn(statements) {
  /** @type {Map<string, Foreign>} */
  const declared = new Map();
  /** @type {Map<string, Foreign>} */
  const exported = new Map();
  for (const statement of statements) {
    const node = statement.declaration ?? statement;
    if (statement.type === "ExportDefaultDeclaration") exported.set("default", node);
    if (node.id) declared.set(node.id.name, node);
    for (const { id, init } of node.declarations ?? []) declared.set(id.name, init);
    const { left, right } = node.expression ?? {};
    if (isExports(left?.object)) exported.set(left.property.name, right);
    for (const { key, value } of isExports(left) ? (right.properties ?? []) : []) {
      exported.set(key?.name, value);
    }
  }
  return new Map([...exported, ...declared]);
}

/** @param {Foreign} node */
const isExports = (node) =>
  node?.name === "exports" || (node?.object?.name === "module" && node.property.name === "exports");

/** @param {Foreign} node @returns {string[]} */
function reassignedIn(node) {
  if (typeof node !== "object" || node === null) return [];
  const own = node.type === "AssignmentExpression" && node.left.name ? [node.left.name] : [];
  return [...own, ...Object.values(node).flatMap(reassignedIn)];
}

/**
 * As far along `path` as the source shows.
 * @param {Foreign} node @param {string[]} path @param {Map<string, Foreign>} definitions
 * @returns {{ node: Foreign, path: string[] } | undefined}
 */
function descend(node, path, definitions, depth = ALIASES_MAX) {
  if (!node || !depth) return undefined;
  const further = (/** @type {Foreign} */ inner, rest = path) =>
    descend(inner, rest, definitions, depth - 1);
  if (node.type === "Identifier") return further(definitions.get(node.name));
  if (node.callee?.name === "__name") return further(node.arguments[0]); // From tsx.
  const ofClass = node.type === "NewExpression" && path.length === 1 && further(node.callee);
  if (ofClass && !ofClass.path.length) return ofClass;
  /** @type {Foreign[]} */
  const members = node.properties ?? (node.body?.type === "ClassBody" ? node.body.body : []);
  const member = members.findLast((one) => path.length && one.key?.name === path[0]);
  if (member && !["get", "set"].includes(member.kind)) return further(member.value, path.slice(1));
  return { node, path };
}

/** @param {Foreign} node @param {string[]} path @param {number} number @param {string} source @returns {Edit[]} */
function editsFor(node, path, number, source) {
  if (node.params && !path.length && !node.generator) {
    const names = node.params.flatMap(namesIn);
    const call = `${PATCHES}.run(${number},{${names}})`;
    const { start, end } = node.body;
    const text = node.expression ? call : `{return ${call}}`;
    // What follows keeps its place, where it can, so that a source map still fits.
    const blank = source.slice(start, end).replace(/./g, " ");
    const padding = blank.replace(new RegExp(`^ {0,${text.length}}`), "");
    const placed = `\n;${PATCHES}.placed(${number}, ${node.async}, ${JSON.stringify(names)});`;
    return [
      { start, end, text: text + padding },
      { start: source.length, end: source.length, text: placed },
    ];
  }
  if (node.params || node.body) return [];
  // Such as `tool(...)` or `new Stripe(...)`: what it is shows only when it has been made.
  return [
    { start: node.end, end: node.end, text: ")" },
    {
      start: node.start,
      end: node.start,
      text: `${PATCHES}.made(${number},${JSON.stringify(path)},`,
    },
  ];
}

/** Those that a parameter binds. @param {Foreign} node @returns {string[]} */
function namesIn(node) {
  if (!node || node.type === "Identifier") return node ? [node.name] : [];
  const parts = node.properties ?? node.elements ?? [node.left ?? node.argument ?? node.value];
  return parts.flatMap(namesIn);
}
