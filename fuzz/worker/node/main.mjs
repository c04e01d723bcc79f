// A worker for LangGraph.js: loads the app, and then answers the driver's commands.

import { receive, send, UsageError } from "./channel.mjs";
import { Host } from "./host.mjs";
import { load } from "./loading/app.mjs";

// Faults leave rejected promises and dead connections behind, which no caller waits for.
process.on("unhandledRejection", () => {});
process.on("uncaughtException", (error) => console.error(error));
Error.stackTraceLimit = 50;

try {
  const app = await load();
  const host = new Host(app);
  send(app.ready());
  while (true) {
    const command = receive();
    send(command.type === "Drive" ? await host.drive(command) : host.poll(command));
  }
} catch (error) {
  send(
    error instanceof UsageError
      ? { type: "Unusable", message: error.message }
      : { type: "Broken", traceback: String(error instanceof Error ? error.stack : error) },
  );
  process.exit(0);
}
