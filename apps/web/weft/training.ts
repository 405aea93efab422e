import type { Channel } from "./channel.js";
import { WeftError } from "./errors.js";
import { Folder } from "./folder.js";
import { loadFolder, type Model } from "./model.js";
import type { Report } from "./protocol.js";
import { filesOf } from "./sources.js";
import type * as api from "./types.js";

const ADAPTER_CONFIG = "adapter_config.json";

/** What `save` takes from a run's folder. The checkpoint names paths that exist only in the tab. */
const SAVED_FILES = [
  "config.json",
  "generation_config.json",
  "model.safetensors",
  ADAPTER_CONFIG,
  "adapter_model.safetensors",
  "tokenizer.json",
  "tokenizer_config.json",
  "chat_template.jinja",
  "metrics.jsonl",
  "report.html",
];

interface Run {
  channel: Channel;
  handle: number;
  out: string;
  data: Folder;
  base?: { name: string; folder: Folder };
  onReport(report: Report): void;
}

/**
 * A training run. It moves only while it is iterated.
 *
 *     const training = await weft.train({ data: file, steps: 500, sampleEvery: 100 });
 *     for await (const event of training.run({ signal: pause.signal })) show(event);
 *     const archive = await zip(await training.save());
 */
export class Training {
  readonly #run: Run;
  readonly #events: api.TrainEvent[] = [];
  #status: api.TrainStatus;
  #closed = false;

  /** @internal */
  constructor(run: Run, status: api.TrainStatus) {
    this.#run = run;
    this.#status = status;
  }

  /** Where the run stands. It may be ahead of the events that `run` has given. */
  get status(): api.TrainStatus {
    return this.#status;
  }

  /**
   * Trains to the end. Aborting or leaving the loop pauses, and calling this again goes on with no
   * event lost and no loss changed.
   */
  async *run({ signal }: { signal?: AbortSignal } = {}): AsyncGenerator<api.TrainEvent, void> {
    const { channel, handle, onReport } = this.#run;
    while (!signal?.aborted) {
      const event = this.#events.shift();
      if (event) {
        yield event;
      } else if (this.#status.done) {
        return;
      } else {
        const { status, events } = await channel.call("step", { handle }, { onReport });
        this.#status = status;
        this.#events.push(...events);
      }
    }
  }

  /**
   * The files of a folder that `weft` and transformers (for LoRA, PEFT) load: the best model so far
   * by validation loss, or the latest if there was no evaluation. The run can go on afterwards.
   */
  async save(): Promise<File[]> {
    const { channel, handle, out, base } = this.#run;
    await channel.call("save", { handle });
    const files = await channel.call("read", { path: `${out}/run`, names: SAVED_FILES });
    const config = files.find((file) => file.name === ADAPTER_CONFIG);
    if (!config || !base) return files;
    const settings = { ...JSON.parse(await config.text()), base_model_name_or_path: base.name };
    const named = new File([`${JSON.stringify(settings, null, 2)}\n`], ADAPTER_CONFIG);
    return files.map((file) => (file === config ? named : file));
  }

  /** Loads what `save` gives, a LoRA with its base, as a model of its own. */
  async model(options: Omit<api.LoadOptions, "adapter"> = {}): Promise<Model> {
    const { channel, base } = this.#run;
    const files = await this.save();
    const saved = await Folder.mount(channel, files);
    try {
      return base && files.some((file) => file.name === ADAPTER_CONFIG)
        ? await loadFolder(channel, base.name, base.folder, saved.path, options)
        : await loadFolder(channel, "trained-model", saved, undefined, options);
    } finally {
      await saved.release();
    }
  }

  /** Frees its GPU memory and its files. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await this.#run.channel.tidy("release", { handle: this.#run.handle });
    await releaseFiles(this.#run);
  }
}

async function releaseFiles({ channel, out, data, base }: Omit<Run, "handle">): Promise<void> {
  await Promise.all([
    channel.tidy("remove", { path: out }),
    data.release(),
    base?.folder.release(),
  ]);
}

function baseOf(model: Model, channel: Channel): NonNullable<Run["base"]> {
  if (model.origin?.channel !== channel) {
    throw new WeftError(
      "invalid-argument",
      "The model is closed or not this Weft's; load it again.",
    );
  }
  if (model.origin.adapted) {
    throw new WeftError("unsupported", "The model has a LoRA already; fine-tune its base instead.");
  }
  return { name: model.info.name, folder: model.origin.folder };
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** @internal */
export async function startTraining(
  channel: Channel,
  { data: source, model, onNotice, signal, ...flags }: api.TrainOptions,
): Promise<Training> {
  const base = model && baseOf(model, channel);
  const files = typeof source === "string" ? [new File([source], "text.txt")] : filesOf(source);
  const data = await Folder.mount(channel, files);
  base?.folder.hold();
  const onReport = (report: Report) => "notice" in report && onNotice?.(report.notice);
  const run = { channel, out: channel.freshPath("run"), data, base, onReport };
  const settings = {
    ...Object.fromEntries(Object.entries(flags).map(([name, value]) => [snakeCase(name), value])),
    data: files.map((file) => `${data.path}/${file.name}`),
    model: base?.folder.modelPath,
  };
  try {
    const parameters = { out: `${run.out}/run`, cache: `${run.out}/cache`, settings };
    const started = await channel.call("train", parameters, { signal, onReport });
    return new Training({ ...run, handle: started.handle }, started.status);
  } catch (error) {
    await releaseFiles(run);
    throw error;
  }
}
