// `--effect` and `--stub`: what takes the place of a function of the app.

import { settings, UsageError } from "../channel.mjs";
import { perform, performAtOnce } from "../gates/effects.mjs";
import { replacedModels } from "../gates/models.mjs";

/** @import { Foreign, Substitution } from "../protocol.js" */

/** @type {Map<number, boolean>} Each that is in place, by its number: whether it can wait. */
const inPlace = new Map();

/** @param {Substitution} substitution */
export const nameOf = ({ dotted }) => dotted.slice(dotted.lastIndexOf(".") + 1);

/** The real function must never run. */
export function requireAll() {
  const missing = settings.substitutions.find((_, number) => !inPlace.has(number));
  if (missing) {
    throw new UsageError(
      `${missing.spec} cannot be replaced: name a function, a tool or a method that is defined at` +
        " the top level of that file, and is never assigned again",
    );
  }
}

/** A function has got a new body. @param {number} number @param {boolean} isAsync @param {string[]} parameters */
export function placed(number, isAsync, parameters) {
  const name = nameOf(settings.substitutions[number]);
  const key = settings.key_arguments[name];
  if (key && parameters.length && !parameters.includes(key)) {
    throw new UsageError(`--effect-key ${name}=${key} should name an effect and its argument`);
  }
  inPlace.set(number, isAsync);
}

/** That body. @param {number} number @param {Record<string, Foreign>} given */
export function run(number, given) {
  const one = settings.substitutions[number];
  const result = () => structuredClone(one.result);
  // LangGraph's config is no part of what the effect is about.
  const entries = Object.entries(given).filter(([, value]) => !value?.configurable?.thread_id);
  if (!one.is_effect) return result();
  if (inPlace.get(number)) {
    return perform(nameOf(one), Object.fromEntries(entries), one.spec).then(result);
  }
  performAtOnce(nameOf(one), Object.fromEntries(entries), one.spec);
  return result();
}

/**
 * Replace a tool, a model or a function that an expression has just made, or has at `path`.
 * @param {number} number @param {string[]} path @param {Foreign} value
 */
export function made(number, path, value) {
  const holder = { value };
  const keys = ["value", ...path];
  const name = /** @type {string} */ (keys.pop());
  const owner = keys.reduce((outer, key) => outer?.[key], /** @type {Foreign} */ (holder));
  const original = owner?.[name];
  if (typeof original?._generate === "function") {
    replacedModels.add(original);
  } else if (typeof original?._call === "function") {
    original._call = async (/** @type {Foreign} */ input) =>
      run(number, typeof input === "object" ? input : { input });
  } else if (typeof original === "function") {
    // Nothing says whether it is async, and a client's methods and a wrapper's result mostly are.
    const standIn = async (/** @type {Foreign[]} */ ...given) => run(number, byPlace(given));
    if (!Reflect.set(owner, name, standIn)) return value;
  } else {
    return value;
  }
  inPlace.set(number, true);
  return holder.value;
}

/** An object of options gives its own keys. @param {Foreign[]} given */
const byPlace = (given) =>
  Object.fromEntries(
    given.flatMap((value, place) =>
      value?.constructor === Object && !value.configurable
        ? Object.entries(value)
        : [[`argument${place + 1}`, value]],
    ),
  );
