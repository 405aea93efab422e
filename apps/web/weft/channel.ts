import { WeftError } from "./errors.js";
import type { FromWorker, Method, Methods, Report } from "./protocol.js";

export interface CallOptions {
  signal?: AbortSignal | undefined;
  onReport?: (report: Report) => void;
}

interface Pending extends CallOptions {
  resolve(result: unknown): void;
  reject(reason: unknown): void;
}

/** The page's end of the worker, which answers requests one at a time and in order. */
export class Channel {
  readonly #worker = new Worker(new URL("./worker/main.js", import.meta.url), { type: "module" });
  readonly #pending = new Map<number, Pending>();
  #count = 0;
  #ended: WeftError | undefined;

  constructor() {
    this.#worker.onmessage = ({ data }: MessageEvent<FromWorker>) => this.#receive(data);
    this.#worker.onerror = (event) => {
      const cause = event.message ?? "its script did not load";
      this.#end(new WeftError("device-lost", `Weft's worker failed (${cause}); reload the page.`));
    };
  }

  /** An abort takes effect where the worker next looks for one, so a result may still come. */
  async call<M extends Method>(
    method: M,
    parameters: Methods[M][0],
    options: CallOptions = {},
  ): Promise<Methods[M][1]> {
    if (this.#ended) throw this.#ended;
    options.signal?.throwIfAborted();
    const id = ++this.#count;
    const abort = () => this.#worker.postMessage({ id, method: "abort" });
    options.signal?.addEventListener("abort", abort);
    try {
      return (await new Promise((resolve, reject) => {
        this.#pending.set(id, { ...options, resolve, reject });
        this.#worker.postMessage({ id, method, parameters });
      })) as Methods[M][1];
    } finally {
      this.#pending.delete(id);
      options.signal?.removeEventListener("abort", abort);
    }
  }

  /** For giving things back, which cannot fail in a way that the caller could act on. */
  async tidy<M extends Method>(method: M, parameters: Methods[M][0]): Promise<void> {
    await this.call(method, parameters).catch(() => undefined);
  }

  /** A path in the worker's file system that nothing has yet. */
  freshPath(kind: string): string {
    return `/${kind}-${++this.#count}`;
  }

  close(): void {
    this.#end(new WeftError("invalid-argument", "Weft is closed; open it again."));
  }

  #receive(message: FromWorker): void {
    const pending = this.#pending.get(message.id);
    if ("report" in message) pending?.onReport?.(message.report);
    else if ("result" in message) pending?.resolve(message.result);
    else if (pending?.signal?.aborted) pending.reject(pending.signal.reason);
    else pending?.reject(new WeftError(message.error.kind, message.error.message));
  }

  #end(error: WeftError): void {
    this.#ended ??= error;
    this.#worker.terminate();
    for (const pending of this.#pending.values()) pending.reject(error);
  }
}
