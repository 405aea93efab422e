import { Channel } from "./channel.js";
import { type Embedder, loadEmbedder } from "./embedder.js";
import { WeftError } from "./errors.js";
import { loadModel, type Model } from "./model.js";
import { startTraining, type Training } from "./training.js";
import type * as api from "./types.js";

/**
 * The GPU, and the worker in which all computing happens.
 *
 *     const weft = await Weft.open();
 *     const model = await weft.load("HuggingFaceTB/SmolLM2-135M-Instruct");
 *     for await (const piece of model.generate("A weft is")) output.append(piece.text);
 */
export class Weft {
  /** The GPU that the browser gave. */
  readonly device: api.DeviceInfo;
  readonly #channel: Channel;

  private constructor(channel: Channel, device: api.DeviceInfo) {
    this.device = device;
    this.#channel = channel;
  }

  /** Rejects with the kind "no-webgpu" where the browser offers no GPU. */
  static async open(options: api.OpenOptions = {}): Promise<Weft> {
    if (!("gpu" in navigator)) {
      const remedy = isSecureContext
        ? "use a current browser, with hardware acceleration turned on"
        : "open the page over HTTPS or from localhost";
      throw new WeftError("no-webgpu", `This browser offers no WebGPU here; ${remedy}.`);
    }
    const channel = new Channel();
    try {
      return new Weft(channel, await channel.call("open", options));
    } catch (error) {
      channel.close();
      throw error;
    }
  }

  /** Loads a GGUF or safetensors model with its tokenizer, or a LoRA folder that names its base. */
  load(source: api.ModelSource, options: api.LoadOptions = {}): Promise<Model> {
    return loadModel(this.#channel, source, options);
  }

  /** Loads a model that embeds or reranks, such as "sentence-transformers/all-MiniLM-L6-v2". */
  loadEmbedder(source: api.ModelSource, options: api.EmbedderOptions = {}): Promise<Embedder> {
    return loadEmbedder(this.#channel, source, options);
  }

  /** Reads the data and builds the model. No step is taken until `Training.run` is iterated. */
  train(options: api.TrainOptions): Promise<Training> {
    return startTraining(this.#channel, options);
  }

  /** The GPU's counters, and the memory in use. */
  stats(): Promise<api.Stats> {
    return this.#channel.call("stats", {});
  }

  /** Ends the worker and frees the GPU, with every model and run. */
  close(): void {
    this.#channel.close();
  }
}
