// `--effect` and `--stub`: what takes the place of a function of the app.

import { settings, UsageError } from "../channel.mjs";
import { perform, performAtOnce } from "../gates/effects.mjs";
import { replacedModels } from "../gates/models.mjs";

/** @import { Foreign, Substitution } from "../protocol.js" */

/** What LangGraph passes in, rather than what the effect is about. */
const PLUMBING = ["config", "runtime", "runManager"];

/** @type {WeakMap<object, Substitution>} */
const substitutes = new WeakMap();
/** @type {Map<Substitution, boolean>} Whether every copy that has loaded has it. */
const isReplaced = new Map();

/** @param {Substitution} substitution */
export const nameOf = ({ dotted }) => dotted.slice(dotted.lastIndexOf(".") + 1);

/** @param {string} file @param {string} head */
const under = (file, head) =>
  settings.substitutions.filter((one) => one.file === file && one.dotted.split(".")[0] === head);

/** What a name is to be bound to. @param {string} file @param {string} name @param {Foreign} value */
export function substitute(file, name, value) {
  const holder = { [name]: value };
  for (const one of under(file, name)) replaceIn(holder, one);
  return holder[name];
}

/**
 * A module has run. A method, or a function that only CommonJS exports, can still be replaced.
 * @param {string} file @param {string} name @param {Foreign} bound @param {Foreign} exported
 */
export function loaded(file, name, bound, exported) {
  for (const one of under(file, name)) {
    const isTooLate = bound !== undefined && one.dotted === name && substitutes.get(bound) !== one;
    const holder = bound === undefined ? exported : { [name]: bound };
    isReplaced.set(one, isReplaced.get(one) !== false && !isTooLate && replaceIn(holder, one));
  }
}

/** The real function must never run. */
export function requireAll() {
  for (const one of settings.substitutions) {
    if (!isReplaced.get(one)) {
      throw new UsageError(
        `${one.spec} cannot be replaced: name a function, a tool or a method that is defined at` +
          " the top level of that file",
      );
    }
  }
}

/** @param {Foreign} holder @param {Substitution} one */
function replaceIn(holder, one) {
  const name = nameOf(one);
  let owner = one.dotted
    .split(".")
    .slice(0, -1)
    .reduce((outer, key) => outer?.[key], holder);
  if (owner?.prototype && !(name in owner)) owner = owner.prototype;
  const original = owner?.[name];
  if (substitutes.get(original) === one) return true;
  if (typeof original?._generate === "function") {
    replacedModels.add(original);
  } else if (typeof original?._call === "function") {
    original._call = standIn(one, true, (given) =>
      typeof given[0] === "object" ? given[0] : { input: given[0] },
    );
  } else if (typeof original === "function" && !/^class\b/.test(String(original))) {
    const isAsync = original.constructor.name === "AsyncFunction";
    if (!Reflect.set(owner, name, standIn(one, isAsync, byName(original, one)))) return false;
  } else {
    return false;
  }
  substitutes.set(owner[name], one);
  return true;
}

/** @param {Substitution} one @param {boolean} isAsync @param {(given: Foreign[]) => Foreign} named */
function standIn(one, isAsync, named) {
  const result = () => structuredClone(one.result);
  /** @param {Foreign[]} given */
  const atOnce = (...given) => {
    if (one.is_effect) performAtOnce(nameOf(one), named(given), one.spec);
    return result();
  };
  /** @param {Foreign[]} given */
  const awaited = async (...given) => {
    if (one.is_effect) await perform(nameOf(one), named(given), one.spec);
    return result();
  };
  return Object.defineProperty(isAsync ? awaited : atOnce, "name", { value: nameOf(one) });
}

/**
 * An argument that is taken apart, as in `({ id })`, gives its own keys.
 * @param {Function} original @param {Substitution} one
 */
function byName(original, one) {
  let head = String(original).replace(/\/\*[\s\S]*?\*\/|\/\/.*/g, "");
  const lone = /^(?:async\s+)?([\w$]+)\s*=>/.exec(head)?.[1];
  head = head.slice(head.indexOf("(") + 1);
  const inner = /\([^()]*\)|\{[^{}]*\}|\[[^[\]]*\]/;
  while (inner.test(head) && head.search(inner) < head.indexOf(")"))
    head = head.replace(inner, "*");
  const names = (lone ?? head.split(")")[0]).split(",").map((part) => part.split("=")[0].trim());
  const key = settings.key_arguments[nameOf(one)];
  const lacksKey = one.is_effect && key && !names.includes(key) && !names.includes("*");
  if (lacksKey)
    throw new UsageError(
      `--effect-key ${nameOf(one)}=${key} should name an effect and its argument`,
    );
  /** @param {Foreign[]} given */
  return (given) =>
    Object.fromEntries(
      given.flatMap((value, place) => {
        const name = names[place] ?? "";
        if (name === "*" && value?.constructor === Object) return Object.entries(value);
        const isPlumbing = PLUMBING.includes(name) || value?.configurable?.thread_id;
        return isPlumbing ? [] : [[/^[\w$]+$/.test(name) ? name : `argument${place + 1}`, value]];
      }),
    );
}
