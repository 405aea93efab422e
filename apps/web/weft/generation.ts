import type { Channel } from "./channel.js";
import { WeftError } from "./errors.js";
import type { Input } from "./protocol.js";
import type { Piece, SendOptions } from "./types.js";

/** The generations of one model or chat. They share a KV cache, so a new one ends the last. */
export class Generations {
  readonly #channel: Channel;
  readonly #handle: number;
  readonly #method: "generate" | "send";
  #count = 0;

  constructor(channel: Channel, handle: number, method: "generate" | "send") {
    this.#channel = channel;
    this.#handle = handle;
    this.#method = method;
  }

  /** The GPU works several tokens ahead, so it never waits for these round trips. */
  async *start(input: Input, { signal, ...given }: SendOptions): AsyncGenerator<Piece, void> {
    const handle = this.#handle;
    const turn = ++this.#count;
    const options = { ...given, seed: given.seed ?? Math.floor(Math.random() * 2 ** 32) };
    await this.#channel.call(this.#method, { handle, ...input, options });
    let tokens = 0;
    let firstAt = 0;
    let tokensPerSecond = 0;
    for (let ended = false; !ended; ) {
      if (turn !== this.#count) {
        throw new WeftError(
          "invalid-argument",
          "A newer generation has replaced this one; finish each before starting the next.",
        );
      }
      const piece = await this.#channel.call("next", { handle, cancel: signal?.aborted ?? false });
      if (piece.ids.length > 0) {
        if (tokens === 0) firstAt = performance.now();
        else tokensPerSecond = (1000 * tokens) / Math.max(performance.now() - firstAt, 0.1);
        tokens += piece.ids.length;
      }
      ended = piece.finishReason !== undefined;
      yield { ...piece, tokens, tokensPerSecond };
    }
  }
}
