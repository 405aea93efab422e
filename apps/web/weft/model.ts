import type { Channel } from "./channel.js";
import { WeftError } from "./errors.js";
import { Folder } from "./folder.js";
import { Generations } from "./generation.js";
import type { Report } from "./protocol.js";
import { resolveModel } from "./sources.js";
import type * as api from "./types.js";

/** A conversation. Each turn computes only the tokens that are new. */
export class Chat {
  readonly #channel: Channel;
  readonly #handle: number;
  readonly #replies: Generations;

  /** @internal */
  constructor(channel: Channel, handle: number) {
    this.#channel = channel;
    this.#handle = handle;
    this.#replies = new Generations(channel, handle, "send");
  }

  /**
   * Adds a message of the user, or the results of the last reply's tool calls, and gives the reply
   * as it comes. A reply that is cut short stays as it is. When the context fills, the oldest turns
   * are forgotten, but never the system message.
   */
  send(
    message: string | api.ToolResult[],
    options: api.SendOptions = {},
  ): AsyncGenerator<api.Piece, void> {
    return this.#replies.start(
      Array.isArray(message) ? { results: message } : { text: message },
      options,
    );
  }

  /** The messages that the model still sees. */
  messages(): Promise<api.Message[]> {
    return this.#channel.call("messages", { handle: this.#handle });
  }

  /** Frees its KV cache. A model's memory is free once its chats are closed too. */
  close(): Promise<void> {
    return this.#channel.tidy("release", { handle: this.#handle });
  }
}

/** @internal Where a model's files lie, for a run that fine-tunes it. */
export interface Origin {
  channel: Channel;
  folder: Folder;
  adapted: boolean;
}

/** A language model on the GPU, with its tokenizer. */
export class Model {
  /** What the model is, and what it can do. */
  readonly info: api.ModelInfo;
  /** @internal Unset once the model is closed. */
  origin: Origin | undefined;
  readonly #channel: Channel;
  readonly #handle: number;
  readonly #generations: Generations;

  /** @internal */
  constructor(origin: Origin, handle: number, info: api.ModelInfo) {
    this.info = info;
    this.origin = origin;
    this.#channel = origin.channel;
    this.#handle = handle;
    this.#generations = new Generations(origin.channel, handle, "generate");
  }

  /** Continues a prompt, with no chat template. Leaving the loop stops it. */
  generate(prompt: string, options: api.GenerateOptions = {}): AsyncGenerator<api.Piece, void> {
    return this.#generations.start({ text: prompt }, options);
  }

  /** Begins a conversation. The model needs a chat template: see `info.canChat`. */
  async chat(options: api.ChatOptions = {}): Promise<Chat> {
    const { handle } = await this.#channel.call("chat", { ...options, handle: this.#handle });
    return new Chat(this.#channel, handle);
  }

  /** The ids of a text, with no token added. */
  encode(text: string): Promise<number[]> {
    return this.#channel.call("encode", { handle: this.#handle, text });
  }

  /** Scores every token after the first, in windows if the text exceeds the context. */
  score(text: string, { signal, ...options }: api.ScoreOptions = {}): Promise<api.Scores> {
    return this.#channel.call("score", { ...options, handle: this.#handle, text }, { signal });
  }

  /** What the model makes of each token of a text. */
  async trace(text: string, options: api.TraceOptions = {}): Promise<api.Trace> {
    const parameters = { ...options, handle: this.#handle, text };
    const { floats, ...trace } = await this.#channel.call("trace", parameters);
    const size = trace.tokens.length ** 2;
    const attention = (layer: number, head: number) => {
      const maps = floats[layer];
      if (maps && Number.isInteger(head) && head >= 0 && head < trace.heads) {
        return maps.subarray(head * size, (head + 1) * size);
      }
      throw new WeftError(
        "invalid-argument",
        `There is no head ${head} of layer ${layer}; count ${trace.layers} layers and ${trace.heads} heads from 0.`,
      );
    };
    return { ...trace, attention };
  }

  /** Frees its GPU memory. */
  async close(): Promise<void> {
    const folder = this.origin?.folder;
    this.origin = undefined;
    await this.#channel.tidy("release", { handle: this.#handle });
    await folder?.release();
  }
}

/** @internal Loads mounted files. The model takes a hold of its own on `folder`. */
export async function loadFolder(
  channel: Channel,
  name: string,
  folder: Folder,
  adapter: string | undefined,
  { type, context, kvType, signal, onProgress }: api.LoadOptions,
): Promise<Model> {
  const total = folder.files.reduce((sum, file) => sum + file.size, 0);
  let done = 0;
  const onReport = (report: Report) => {
    if (!("read" in report)) return;
    done = Math.min(done + report.read, total);
    onProgress?.({ stage: "load", file: report.file, done, total });
  };
  const parameters = { path: folder.modelPath, adapter, type, context, kvType };
  const { handle, ...info } = await channel.call("load", parameters, { signal, onReport });
  const origin = { channel, folder: folder.hold(), adapted: adapter !== undefined };
  const model = new Model(origin, handle, { ...info, name });
  if (signal?.aborted) {
    await model.close();
    throw signal.reason;
  }
  onProgress?.({ stage: "load", file: name, done: total, total });
  return model;
}

/** @internal */
export async function loadModel(
  channel: Channel,
  source: api.ModelSource,
  options: api.LoadOptions,
): Promise<Model> {
  const { name, files, adapter } = await resolveModel(source, options);
  const folder = await Folder.mount(channel, files);
  const lora = adapter && (await Folder.mount(channel, adapter));
  try {
    return await loadFolder(channel, name, folder, lora?.path, options);
  } finally {
    await Promise.all([folder.release(), lora?.release()]);
  }
}
