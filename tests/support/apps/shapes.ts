// LangGraph.js apps of many shapes. Those above `unkeyed` are sound with one caller.

import { randomInt, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "@langchain/core/tools";
import {
  Annotation,
  Command,
  entrypoint,
  interrupt,
  MessagesAnnotation,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import pg from "pg";
import { z } from "zod";

const State = Annotation.Root({
  topic: Annotation<string>(),
  log: Annotation<unknown[]>({ reducer: (log, more) => log.concat(more), default: () => [] }),
});

export async function act(what: string, key?: string): Promise<void> {
  throw new Error(`a replaced function ran: ${what} ${key}`);
}

const model = () => new ChatOpenAI({ model: "any", apiKey: "none" });
const ask = () => ({ log: [interrupt("Go?")] });
const afterAsking = (work, options = {}) =>
  new StateGraph(State)
    .addNode("ask", ask)
    .addNode("work", work, options)
    .addEdge(START, "ask")
    .addEdge("ask", "work");

export const volatile = () =>
  afterAsking(
    async () => {
      await sleep(30_000);
      await readFile(new URL(import.meta.url));
      await crypto.subtle.digest("SHA-256", new Uint8Array(8));
      await act("once");
      const values = [
        randomUUID(),
        new Date(),
        Math.random(),
        randomInt(99),
        new Map([[1, new Set([2])]]),
      ];
      return { log: [...values, { absent: undefined, odd: Number.NaN }] };
    },
    { retryPolicy: { maxAttempts: 3, logWarning: false } },
  );

export const twoQuestions = () =>
  afterAsking(async () => {
    const log = [interrupt("Name?"), interrupt("City?")];
    await act("register");
    return { log };
  });

export const parallelQuestions = () =>
  new StateGraph(State)
    .addNode("left", () => ({ log: [`left ${interrupt("Left?")}`] }))
    .addNode("right", () => ({ log: [`right ${interrupt("Right?")}`] }))
    .addNode(
      "work",
      async () => {
        await act("both");
        return new Command({ goto: "last" });
      },
      { ends: ["last"] },
    )
    .addNode("last", () => ({}))
    .addEdge(START, "left")
    .addEdge(START, "right")
    .addEdge(["left", "right"], "work");

export function functional() {
  const pay = task("pay", (what: string) => act(what));
  return entrypoint("flow", async () => {
    await Promise.all([pay("a"), pay("b")]);
    const answer = interrupt("Go?");
    await pay("c");
    return { answer };
  });
}

export const fallsBack = () =>
  afterAsking(async () => {
    try {
      await act("first choice");
    } catch {
      return { log: [(await model().invoke("Apologise.")).text] };
    }
    return { log: ["done"] };
  });

export const remembers = () =>
  afterAsking(async ({ topic }, { store }) => {
    await store.put(["notes"], "topic", { topic });
    await act("noted");
    return { log: [(await store.get(["notes"], "topic")).value] };
  });

export const agent = () =>
  createAgent({
    model: model(),
    tools: [
      tool(async () => "found", {
        name: "find_order",
        description: "Finds.",
        schema: z.object({}),
      }),
      tool(async () => "refunded", {
        name: "refund",
        description: "Refunds.",
        schema: z.object({ cents: z.number().int().min(100) }),
      }),
    ],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } })],
  });

export function router() {
  const route = model().withStructuredOutput(z.object({ urgent: z.enum(["no", "yes"]) }));
  return new StateGraph(MessagesAnnotation)
    .addNode("route", async ({ messages }) => {
      if ((await route.invoke(messages)).urgent === "yes") await act("page");
      return {};
    })
    .addEdge(START, "route");
}

const charging = (headers) =>
  afterAsking(async (_, config) => {
    const options = { method: "POST", headers: headers(config), body: '{"cents": 5}' };
    const reply = await fetch("https://pay.example/charges", options);
    return { log: [(await reply.json()).charge.id] };
  });

export const keyed = () =>
  charging((config) => ({ "Idempotency-Key": config.configurable.thread_id }));

export const unkeyed = () => charging(() => ({}));

export async function checksThenSets() {
  const pool = new pg.Pool({ connectionString: process.env.DATABASE });
  await pool.query("CREATE TABLE IF NOT EXISTS done (id int)");
  return afterAsking(async () => {
    if ((await pool.query("SELECT id FROM done")).rowCount) return {};
    await pool.query("INSERT INTO done VALUES (1)");
    await act("once");
    return {};
  });
}

export function parallelAppends() {
  const append =
    (name) =>
    async (_, { store }) => {
      const items = (await store.get(["lists"], "all"))?.value.items ?? [];
      await store.put(["lists"], "all", { items: [...items, name] });
      return {};
    };
  return new StateGraph(State)
    .addNode("left", append("left"))
    .addNode("right", append("right"))
    .addEdge(START, "left")
    .addEdge(START, "right");
}
