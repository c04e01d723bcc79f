// Refuses connections. Without a private view, it refuses writes, programs and signals too.

import childProcess from "node:child_process";
import dgram from "node:dgram";
import fs from "node:fs";
import net from "node:net";
import { basename, dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import threads from "node:worker_threads";
import { gatedCall, scopes } from "./calls.mjs";
import { settings } from "./channel.mjs";
import { framesOf, isOwn } from "./values.mjs";

/** @import { Foreign } from "./protocol.js" */

/** By name: which arguments are paths that change. Each has a promise form, and most a sync one. */
const WRITERS = {
  ...Object.fromEntries(
    "writeFile appendFile truncate mkdir mkdtemp rm rmdir unlink chmod chown lchown utimes lutimes"
      .split(" ")
      .map((name) => [name, [0]]),
  ),
  copyFile: [1],
  cp: [1],
  symlink: [1],
  link: [0, 1],
  rename: [0, 1],
};
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = fs.constants;
const SIMPLE_COMMAND = /^[\w ./=:,@%+'"-]+$/;

/** The first refusal, and the last one that a call met. That one stops the command. */
export const refusals = { first: "", ofACall: "" };

/** @type {WeakSet<object>} The sockets of `pg` to the run's database, whose statements have gates. */
export const gatedSockets = new WeakSet();

/** @param {string} attempt @param {string} otherwise What else to do about it. @returns {never} */
export function refuse(attempt, otherwise) {
  const frame = framesOf(new Error()).find(isOwn);
  const advice = [otherwise];
  if (frame && /^[\w$]+$/.test(frame.name)) {
    const spec = `${relative(".", frame.file)}:${frame.name}`;
    advice.unshift(`pass --effect ${spec} or --stub ${spec}`);
  } else {
    advice.unshift("replace the function that does so with --effect or --stub");
  }
  const tool = scopes.getStore()?.tool;
  if (tool) advice.unshift(`leave the tool out with --skip ${tool.name}`);
  const where = frame ? ` (${relative(".", frame.file)}, line ${frame.line})` : "";
  const message = `the app${where} tried to ${attempt}, which thawline refused: ${advice.join(", or ")}`;
  refusals.first ||= message;
  if (gatedCall()) refusals.ofACall = message;
  throw new Error(message);
}

/** @param {Foreign} owner @param {string} name @param {(this: Foreign, ...given: Foreign[]) => void} check */
function checkBefore(owner, name, check) {
  if (typeof owner[name] !== "function") return;
  owner[name] = new Proxy(owner[name], {
    apply(original, self, given) {
      check.apply(self, given);
      return Reflect.apply(original, self, given);
    },
  });
}

/** Whether the caller is the one that tsx compiles with. */
const isCompiler = () => framesOf(new Error())[0]?.file.includes("/node_modules/esbuild/");

export function install() {
  checkBefore(net.Socket.prototype, "connect", function (...given) {
    if (gatedSockets.has(this)) return;
    const [first, second] = Array.isArray(given[0]) ? given[0] : given;
    const { path, host, port } =
      typeof first === "object" ? first : { host: second, port: first, path: null };
    const address = path || `${typeof host === "string" ? host : "localhost"}:${port}`;
    refuse(`connect to ${address}`, "use `fetch` or `pg`, which have gates");
  });
  checkBefore(dgram.Socket.prototype, "send", () =>
    refuse("send a datagram", "turn that off with --env"),
  );
  // No gate, substitute or refusal would reach into another thread.
  threads.Worker = new Proxy(threads.Worker, {
    construct(...given) {
      if (!isCompiler()) refuse("start a worker thread", "turn that off with --env");
      return Reflect.construct(...given);
    },
  });
  // A server that the app starts must not keep the worker from falling quiet.
  checkBefore(net.Server.prototype, "listen", function () {
    this.unref();
  });
  if (settings.limits) {
    refuseWrites(settings.limits.writable);
    refusePrograms(settings.limits.programs);
  }
}

/** @param {string} path @returns {string} */
function realPath(path) {
  return fs.existsSync(path)
    ? fs.realpathSync(path)
    : join(realPath(dirname(path)), basename(path));
}

/** @param {string[]} writable */
function refuseWrites(writable) {
  /** @param {Foreign} given */
  function check(given) {
    if (typeof given === "number" || given?.fd !== undefined) return; // It was checked when opened.
    const path = realPath(resolve(given instanceof URL ? fileURLToPath(given) : String(given)));
    if (!writable.some((folder) => `${path}/`.startsWith(`${folder}/`))) {
      refuse(
        `change ${path}`,
        `let it with --writable ${dirname(path)} (this system offers no private view)`,
      );
    }
  }
  /** @param {string} name @param {(...given: Foreign[]) => void} checker */
  function checkEachForm(name, checker) {
    checkBefore(fs, name, checker);
    checkBefore(fs, `${name}Sync`, checker);
    checkBefore(fs.promises, name, checker);
  }
  for (const [name, places] of Object.entries(WRITERS)) {
    checkEachForm(name, (...given) => {
      for (const place of places) check(given[place]);
    });
  }
  checkEachForm("open", (path, flags) => {
    const writes =
      typeof flags === "number"
        ? flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
        : typeof flags === "string" && /[wa+]/.test(flags);
    if (writes) check(path);
  });
}

/** @param {string[]} allowed */
function refusePrograms(allowed) {
  /** @param {string} program @param {Foreign} words */
  function check(program, words) {
    const line = Array.isArray(words) && words.at(-2) === "-c" ? words.at(-1) : "";
    const name = basename(SIMPLE_COMMAND.test(line) ? line.trim().split(" ")[0] : program);
    if (!(isCompiler() || allowed.includes(name))) {
      refuse(
        `start ${name}`,
        `let it run with --allow-process ${name} (this system offers no private view)`,
      );
    }
  }
  checkBefore(childProcess.ChildProcess.prototype, "spawn", ({ file, args }) => check(file, args));
  checkBefore(childProcess, "execSync", (line) => check("sh", ["-c", line]));
  for (const name of ["spawnSync", "execFileSync"]) {
    checkBefore(childProcess, name, (program, words, options) =>
      check(words?.shell || options?.shell ? "sh" : program, words),
    );
  }
  checkBefore(process, "kill", (pid, signal) => {
    if (signal !== 0 && pid !== process.pid) {
      refuse(`send a signal to process ${pid}`, "run where there is a private view");
    }
  });
}
