// The messages between the page and the worker.

import type { WeftErrorKind } from "./errors.js";
import type * as api from "./types.js";

/** A model, a chat or a run in the worker. */
export interface Handle {
  handle: number;
}

/** A prompt, a user's message, or what tools returned. */
export type Input = { text: string } | { results: api.ToolResult[] };

type Generation = Handle & Input & { options: Omit<api.SendOptions, "signal"> };
type Texts = Handle & api.EmbedOptions & { texts: string[] };

/** Each method's parameters and result. `mount`, `unmount`, `read` and `remove` are the worker's own. */
export interface Methods {
  open: [api.OpenOptions, api.DeviceInfo];
  stats: [object, api.Stats];
  mount: [{ path: string; files: File[] }, null];
  unmount: [{ path: string }, null];
  read: [{ path: string; names: string[] }, File[]];
  remove: [{ path: string }, null];
  release: [Handle, null];
  load: [
    { path: string; adapter?: string; type?: string; context?: number; kvType?: string },
    Handle & Omit<api.ModelInfo, "name">,
  ];
  encode: [Handle & { text: string }, number[]];
  generate: [Generation, null];
  chat: [Handle & api.ChatOptions, Handle];
  send: [Generation, null];
  next: [Handle & { cancel: boolean }, Omit<api.Piece, "tokens" | "tokensPerSecond">];
  messages: [Handle, api.Message[]];
  score: [Handle & { text: string; stride?: number }, api.Scores];
  trace: [
    Handle & api.TraceOptions & { text: string },
    Omit<api.Trace, "attention"> & { floats: Float32Array[] },
  ];
  loadEmbedder: [{ path: string; type?: string }, Handle & Omit<api.EmbedderInfo, "name">];
  embed: [Texts, { floats?: Float32Array[] }];
  rerank: [Texts & { query: string }, number[]];
  train: [{ out: string; cache: string; settings: object }, Handle & { status: api.TrainStatus }];
  step: [Handle, { status: api.TrainStatus; events: api.TrainEvent[] }];
  save: [Handle, null];
}

export type Method = keyof Methods;

export type Request = {
  [M in Method]: { id: number; method: M; parameters: Methods[M][0] };
}[Method];

export type ToWorker = Request | { id: number; method: "abort" };

/** What a request tells before its result. */
export type Report = { notice: string } | { file: string; read: number };

export type FromWorker =
  | { id: number; result: unknown }
  | { id: number; error: { kind: WeftErrorKind; message: string } }
  | { id: number; report: Report };
