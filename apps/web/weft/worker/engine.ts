import { WeftError, type WeftErrorKind } from "../errors.js";
import type { Report } from "../protocol.js";
import { type FileSystem, Files } from "./files.js";
import { GpuBridge } from "./gpu.js";
import { Host, Memory } from "./host.js";
import { tuningFunctions } from "./tuning.js";
import { unicodeFunctions } from "./unicode.js";

/** What Emscripten makes. */
export interface Module {
  HEAPU8: Uint8Array;
  FS: FileSystem;
  host?: Host;
  ccall(name: string, result: null, types: [], values: [], options: { async: true }): Promise<void>;
}

/** Whoever waits for an answer. */
export interface Caller {
  readonly isAborted: boolean;
  report(report: Report): void;
}

interface Exchange {
  request: string;
  caller?: Caller | undefined;
  reply: string;
  floats: Float32Array[];
}

interface Reply {
  result: unknown;
  error?: { kind: WeftErrorKind; message: string };
}

/** JSON.stringify would escape half a surrogate pair, which no UTF-8 can hold. */
function wellFormed(_key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  return typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\uFFFD") : value;
}

/** The library speaks of paths and settings, and a page knows its files' names and its options. */
function reworded(sentence: string): string {
  return sentence
    .replace(/\/files-\d+\//g, "")
    .replace(/\/files-\d+/g, (_, offset) => (offset === 0 ? "The folder" : "the folder"))
    .replace(/`([a-z_]+)`/g, (_, setting: string) =>
      setting.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()),
    );
}

/** The WebAssembly, with all that it calls. Its other end is apps/web/engine/host.h. */
export class Engine {
  readonly files: Files;
  readonly #module: Module;
  readonly #gpu = new GpuBridge();
  #exchange: Exchange = { request: "", reply: "", floats: [] };
  #failure: WeftError | undefined;

  constructor(module: Module) {
    this.#module = module;
    this.files = new Files(module.FS, (file, read) => {
      if (this.#exchange.caller?.isAborted) throw new Error("aborted");
      this.#exchange.caller?.report({ file, read });
    });
    const memory = new Memory(() => module.HEAPU8);
    module.host = new Host(memory, {
      ...this.#gpu.functions(memory),
      ...tuningFunctions(memory),
      ...unicodeFunctions(memory),
      request: () => this.#exchange.request,
      reply: (address, size) => {
        this.#exchange.reply = memory.text(address, size);
      },
      attach: (address, size) =>
        this.#exchange.floats.push(new Float32Array(memory.bytes(address, size).slice().buffer)),
      notify: (address, size) =>
        this.#exchange.caller?.report({ notice: reworded(memory.text(address, size)) }),
      isAborted: () => this.#exchange.caller?.isAborted,
    });
  }

  get heapBytes(): number {
    return this.#module.HEAPU8.length;
  }

  /** One at a time: the C++ stack lies in the one memory, also while it waits. */
  async ask(method: string, parameters: object, caller?: Caller): Promise<unknown> {
    this.#throwIfFailed();
    const request = JSON.stringify({ method, parameters }, wellFormed);
    const exchange: Exchange = { request, caller, reply: "", floats: [] };
    this.#exchange = exchange;
    try {
      await this.#module.ccall("weft_answer", null, [], [], { async: true });
    } catch (cause) {
      // Nothing was unwound, so the library's state cannot be trusted any more.
      this.#failure =
        cause instanceof RangeError
          ? new WeftError("out-of-memory", `The tab ran out of memory (${cause}); reload the page.`)
          : new WeftError("device-lost", `Weft stopped unexpectedly (${cause}); reload the page.`);
    }
    this.#throwIfFailed();
    const { result, error }: Reply = JSON.parse(exchange.reply);
    if (error) throw new WeftError(error.kind, reworded(error.message));
    return exchange.floats.length > 0 ? { ...(result as object), floats: exchange.floats } : result;
  }

  #throwIfFailed(): void {
    if (this.#failure) throw this.#failure;
    if (!this.#gpu.hasLostDevice) return;
    const message = "The GPU was lost (it was reset, or its driver failed); reload the page.";
    this.#failure = new WeftError("device-lost", message);
    throw this.#failure;
  }
}
