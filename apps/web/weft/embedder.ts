import type { Channel } from "./channel.js";
import { Folder } from "./folder.js";
import { resolveEmbedder } from "./sources.js";
import type * as api from "./types.js";

/** A model that turns texts into vectors, or that scores how well documents answer a query. */
export class Embedder {
  /** What the model is, and what it can do. */
  readonly info: api.EmbedderInfo;
  readonly #channel: Channel;
  readonly #handle: number;

  /** @internal */
  constructor(channel: Channel, handle: number, info: api.EmbedderInfo) {
    this.info = info;
    this.#channel = channel;
    this.#handle = handle;
  }

  /** One vector for each text. Many texts in one call are far faster than a call for each. */
  async embed(texts: string[], options: api.EmbedOptions = {}): Promise<Float32Array[]> {
    const parameters = { ...options, handle: this.#handle, texts };
    return (await this.#channel.call("embed", parameters)).floats ?? [];
  }

  /** For a model that `info.isReranker`: a score for each document, higher for a better one. */
  rerank(query: string, texts: string[], options: api.EmbedOptions = {}): Promise<number[]> {
    return this.#channel.call("rerank", { ...options, handle: this.#handle, query, texts });
  }

  /** Frees its GPU memory. */
  close(): Promise<void> {
    return this.#channel.tidy("release", { handle: this.#handle });
  }
}

/** @internal */
export async function loadEmbedder(
  channel: Channel,
  source: api.ModelSource,
  options: api.EmbedderOptions,
): Promise<Embedder> {
  const { name, files } = await resolveEmbedder(source, options);
  const folder = await Folder.mount(channel, files);
  try {
    const parameters = { path: folder.modelPath, type: options.type };
    const { handle, ...info } = await channel.call("loadEmbedder", parameters);
    const embedder = new Embedder(channel, handle, { ...info, name });
    if (options.signal?.aborted) await embedder.close();
    options.signal?.throwIfAborted();
    return embedder;
  } finally {
    await folder.release();
  }
}
