// A deletion that a person approves: once as it is usually written, and once with a fix.

import {
  Annotation,
  END,
  interrupt,
  type LangGraphRunnableConfig,
  START,
  StateGraph,
} from "@langchain/langgraph";
import pg from "pg";
import { deleteRecord } from "./records.ts";

const State = Annotation.Root({
  record: Annotation<number>(),
  decision: Annotation<string>(),
  outcome: Annotation<string>(),
});

type MayDelete = (thread: string, record: number) => Promise<boolean>;

function build(mayDelete: MayDelete) {
  return new StateGraph(State)
    .addNode("ask", ({ record }) => ({ decision: interrupt(`Delete record ${record}?`) }))
    .addNode("act", async ({ record, decision }, config: LangGraphRunnableConfig) => {
      if (decision !== "yes") return { outcome: "kept" };
      if (await mayDelete(config.configurable?.thread_id, record)) await deleteRecord(record);
      return { outcome: "deleted" };
    })
    .addEdge(START, "ask")
    .addEdge("ask", "act")
    .addEdge("act", END)
    .compile();
}

export const graph = build(async () => true);

/** Of all the calls that get to the deletion, only the one that sets the row may go on. */
export async function claimed() {
  const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
  await pool.query(
    "CREATE TABLE IF NOT EXISTS claims (thread text, record int, PRIMARY KEY (thread, record))",
  );
  return build(async (thread, record) => {
    const claim = "INSERT INTO claims VALUES ($1, $2) ON CONFLICT DO NOTHING";
    return (await pool.query(claim, [thread, record])).rowCount === 1;
  });
}
