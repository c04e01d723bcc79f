// The messages of `fuzz/protocol/`, with the fields that this worker uses.

export type Json = any;

/** An object of the app, or of one of its packages. */
export type Foreign = any;

export interface Gate {
  kind: string;
  name?: string;
  resource?: string;
  writes?: boolean;
  task?: string;
  step?: number | null;
  within?: Gate;
  occurrence?: number;
  contested?: boolean;
  makes_id?: boolean;
  is_http?: boolean;
  of_store?: boolean;
}

export interface Report {
  type: string;
  [field: string]: Json;
}

export interface Shown {
  id: string;
  payload: Json;
  original: string;
}

export interface Order {
  kind: "invoke" | "resume" | "continue" | "read" | "background";
  input: Json;
  answers: [Shown, Json][];
  by_id: boolean;
}

export interface Begin {
  setup: { durability: string; conversation: Json };
  thread_id: string;
  seed: string;
  tick_seconds: number;
  narrates: boolean;
  lists_tools: boolean;
}

export interface Command {
  type: "Drive" | "Poll";
  surroundings: { now: number; blocked: string[] };
  begin: Begin | null;
}

export interface Drive extends Command {
  call: number;
  order: Order | null;
  until: string | null;
  then: string | null;
  patient: boolean;
  branch_order: string[];
}

export interface Substitution {
  spec: string;
  file: string;
  dotted: string;
  is_effect: boolean;
  /** Absent if the user gave none. */
  result?: Json;
}

/** What `launch.py` makes of the command `Load`. */
export interface Settings {
  file: string;
  name: string;
  url: string;
  tag: string;
  create_tables: boolean;
  substitutions: Substitution[];
  key_arguments: Record<string, string>;
  read_only: string[];
  has_replies: boolean;
  config: Json;
  context: Json;
  /** Null inside a private view, which contains all writes and programs. */
  limits: { writable: string[]; programs: string[] } | null;
}
