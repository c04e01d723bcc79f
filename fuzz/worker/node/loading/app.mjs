// The user's app as a worker holds it: imported unmodified, and on the run's own saver and Store.

import { syncBuiltinESMExports } from "node:module";
import { relative } from "node:path";
import { run } from "../calls.mjs";
import { settings, UsageError } from "../channel.mjs";
import * as clock from "../clock.mjs";
import * as confinement from "../confinement.mjs";
import * as fetching from "../gates/fetch.mjs";
import { watcherFor } from "../gates/nodes.mjs";
import * as saverGates from "../gates/saver.mjs";
import { addGates } from "../gates/store.mjs";
import * as randomness from "../randomness.mjs";
import { explain, nameOf, plain, show } from "../values.mjs";
import * as hooks from "./hooks.mjs";
import {
  importBeside,
  importFile,
  isTypeScript,
  locate,
  packageOf,
  registerTypeScript,
} from "./packages.mjs";
import * as substitutes from "./substitutes.mjs";

/** @import { Call } from "../calls.mjs" */
/** @import { Foreign, Json, Order } from "../protocol.js" */

const LANGGRAPH = "@langchain/langgraph";
const SAVER = "@langchain/langgraph-checkpoint-postgres";
const NOT_RESULTS = ["__interrupt__", "__resume__", "__error__"];
const STORE_ITEMS_MAX = 10_000;
const SETUP_TIMERS_MAX = 10_000;

export class App {
  /** @param {Foreign} graph A graph, or an agent round one. @param {Foreign} saver @param {Foreign} Command */
  constructor(graph, saver, Command) {
    this.graph = graph;
    this.saver = saver;
    this.Command = Command;
  }

  ready() {
    const { nodes, channels } = this.graph.graph ?? this.graph;
    const effects = settings.substitutions.filter((one) => one.is_effect);
    const versionOf = (/** @type {string} */ name) => [
      name,
      packageOf(locate(settings.file, name)).version,
    ];
    return {
      type: "Ready",
      async_: false,
      versions: {
        node: process.versions.node,
        ...Object.fromEntries([LANGGRAPH, SAVER].map(versionOf)),
      },
      traits: {
        declared_effects: effects.map((one) => [substitutes.nameOf(one), one.spec]),
        nodes: Object.keys(nodes).filter((name) => !name.startsWith("__")),
        input: "messages" in channels ? { messages: [{ role: "user", content: "Hello." }] } : null,
      },
    };
  }

  /** @param {Call} call @param {Order} order */
  invoke(call, { kind, input, answers, by_id }) {
    const byId = Object.fromEntries(answers.map(([shown, answer]) => [shown.id, answer]));
    const sent =
      kind === "resume" ? new this.Command({ resume: by_id ? byId : answers[0][1] }) : input;
    return this.graph.invoke(sent, {
      ...configFor(run.begin.thread_id),
      durability: run.begin.setup.durability,
      callbacks: [watcherFor(call, kind === "invoke")],
    });
  }

  /** Reads the thread as a caller would. */
  async read() {
    const state = await this.graph.getState(configFor(run.begin.thread_id));
    /** @type {Foreign[]} */
    let askers = state.tasks.filter((/** @type {Foreign} */ task) => task.interrupts.length);
    if (askers.length) {
      // A task that has finished since it asked still lists its question.
      /** @type {Foreign[]} */
      const writes = (await this.saver.getTuple(state.config)).pendingWrites;
      askers = askers.filter(({ id }) =>
        writes.every(([by, channel]) => by !== id || NOT_RESULTS.includes(channel)),
      );
    }
    const isBlank = state.metadata?.step === saverGates.BLANK_STEP;
    return {
      checkpoint: (!isBlank && state.config.configurable?.checkpoint_id) || null,
      values: plain(state.values),
      shown: askers.flatMap((task) => task.interrupts.map(show)),
      // In LangGraph.js a node that waits at its second question is in `tasks` only.
      next: [...new Set([...state.next, ...askers.map((task) => task.name)])],
      finished: !state.tasks.length,
    };
  }
}

/** @param {string} threadId @returns {Json} */
function configFor(threadId) {
  const given = { ...settings.config, ...(settings.context && { context: settings.context }) };
  const config = JSON.parse(JSON.stringify(given).replaceAll("{thread_id}", threadId));
  config.configurable.thread_id = threadId;
  return config;
}

/** @template T @param {string} activity @param {() => Promise<T>} work */
async function blamedOn(activity, work) {
  try {
    return await untilDone(work());
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const { first } = confinement.refusals;
    const missing = /Cannot find (?:package|module) '((?:@[^/']+\/)?[^./'][^/']*)/.exec(
      explain(error),
    )?.[1];
    let message = `${activity} raised ${nameOf(error)}: ${explain(error)}`;
    if (missing) message += `; install it with: npm install ${missing}`;
    throw new UsageError(
      first && !message.includes(first) ? `${message}; before that, ${first}` : message,
    );
  }
}

/** Work outside any call may sleep too. @template T @param {Promise<T>} work */
async function untilDone(work) {
  const done = work.then(
    () => true,
    () => true,
  );
  for (let fired = 0; !(await Promise.race([done, clock.quiet()])); fired++) {
    const [timer] = clock.timersThat(() => true);
    if (!timer || fired === SETUP_TIMERS_MAX) {
      throw new UsageError("setting up the target waits for something that never happens");
    }
    clock.clock.monotonic += timer.secondsLeft;
    timer.fire();
  }
  await clock.quiet();
  return work;
}

async function makeGraph() {
  const { file, name } = settings;
  const shown = relative(".", file);
  const importing = (/** @type {string} */ one) =>
    blamedOn(`importing ${relative(".", one)}`, () => importFile(one));
  // The app's own order first, which a cycle of imports may depend on.
  const exported = await importing(file);
  for (const one of settings.substitutions) await importing(one.file);
  substitutes.requireAll();
  let made = name.split(".").reduce((outer, key) => outer?.[key], exported);
  if (made === undefined)
    throw new UsageError(
      `${shown} exports no \`${name}\`, only: ${Object.keys(exported).join(", ") || "nothing"}`,
    );
  made = await blamedOn(`${shown}:${name}`, async () => {
    const given = await (typeof made === "function" ? made(configFor("thawline")) : made);
    return given?.compile && !given.invoke ? given.compile() : given;
  });
  if (!(made?.graph ?? made)?.lg_is_pregel) {
    throw new UsageError(
      `${shown}:${name} is not a graph, a builder, an agent or a function that returns one`,
    );
  }
  return made;
}

export async function load() {
  const { file, url, create_tables } = settings;
  locate(file, SAVER);
  if ([file, ...settings.substitutions.map((one) => one.file)].some(isTypeScript)) {
    await registerTypeScript(file);
  }
  for (const part of [hooks, clock, randomness, fetching, confinement]) part.install();
  syncBuiltinESMExports();
  const graph = await makeGraph();
  const pregel = graph.graph ?? graph;
  return blamedOn(`setting up ${SAVER}`, async () => {
    const peer = hooks.seen.langgraph;
    const { PostgresSaver } = await importBeside(peer, SAVER, file);
    await importBeside(peer, "@langchain/core/tools", peer || file);
    if (!Object.values(hooks.seen).every(Boolean)) {
      throw new UsageError(
        `no gates can be put into this app's LangGraph.js: it must come from node_modules, not from a bundle, and be 1.0 or later (npm install ${LANGGRAPH}@1)`,
      );
    }
    const { PostgresStore } = await importBeside(peer, `${SAVER}/store`, file);
    const saver = PostgresSaver.fromConnString(url);
    const store = new PostgresStore({ connectionOptions: url, ensureTables: false });
    saverGates.install(PostgresSaver);
    if (create_tables) {
      await saver.setup();
      await store.setup();
      const items =
        pregel.store?.data instanceof Map
          ? await pregel.store.search([], { limit: STORE_ITEMS_MAX })
          : [];
      for (const { namespace, key, value } of items) await store.put(namespace, key, value);
    }
    Object.assign(pregel, { checkpointer: saver, store: addGates(store) });
    return new App(graph, saver, (await importBeside(peer, LANGGRAPH)).Command);
  });
}
