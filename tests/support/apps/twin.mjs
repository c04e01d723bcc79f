// The same app as `twin.py`.

import { Annotation, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import pg from "pg";

const State = Annotation.Root({
  log: Annotation({ reducer: (log, more) => log.concat(more), default: () => [] }),
});
const pool = new pg.Pool({ connectionString: process.env.DATABASE });

async function act(what) {
  throw new Error(`a replaced function ran: ${what}`);
}

async function send() {
  const client = await pool.connect();
  await client.query("SELECT pg_advisory_lock(1)");
  try {
    await act("send");
  } finally {
    await client.query("SELECT pg_advisory_unlock(1)");
    client.release();
  }
  return { log: ["sent"] };
}

const inner = new StateGraph(State).addNode("send", send).addEdge(START, "send").compile();

export const graph = new StateGraph(State)
  .addNode("ask", () => ({ log: [interrupt("Go?")] }))
  .addNode("pack", ({ name }) => ({ log: [`packed ${name}`] }))
  .addNode("ship", () => inner.invoke({ log: [] }))
  .addConditionalEdges("ask", () => ["a", "b"].map((name) => new Send("pack", { name })))
  .addEdge(START, "ask")
  .addEdge("pack", "ship");
