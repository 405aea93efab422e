// The other end of src/base/javascript.h.

type Result = number | boolean | string | ArrayBufferView | undefined;

/** What WebAssembly may call, by name. An async function is called with `wait_for`. */
export type Functions = Record<
  string,
  // biome-ignore lint/suspicious/noConfusingVoidType: functions without a result belong here too.
  (...numbers: number[]) => Result | void | Promise<number | boolean | void>
>;

const ENCODER = new TextEncoder();
const DECODER = new TextDecoder("utf-8", { ignoreBOM: true });

/** WebAssembly's memory. A view is valid until the memory next grows. Sizes are in bytes. */
export class Memory {
  readonly #heap: () => Uint8Array;

  constructor(heap: () => Uint8Array) {
    this.#heap = heap;
  }

  bytes(address: number, size: number): Uint8Array {
    return this.#heap().subarray(address, address + size);
  }

  doubles(address: number, size: number): Float64Array {
    return new Float64Array(this.#heap().buffer, address, size / Float64Array.BYTES_PER_ELEMENT);
  }

  text(address: number, size = this.#heap().indexOf(0, address) - address): string {
    return DECODER.decode(this.bytes(address, size));
  }
}

export class Host {
  readonly #memory: Memory;
  readonly #functions: Functions;
  readonly #byAddress = new Map<number, Functions[string]>();
  #result: Uint8Array = new Uint8Array();

  constructor(memory: Memory, functions: Functions) {
    this.#memory = memory;
    const takeResult = (address: number, size: number) => {
      memory.bytes(address, size).set(this.#result);
      this.#result = new Uint8Array();
    };
    this.#functions = { ...functions, takeResult };
  }

  /** A string or an array waits for `takeResult`, and the caller gets its size. */
  call(name: number, address: number, count: number): number | Promise<number> {
    const numbers = this.#memory.doubles(address, count * Float64Array.BYTES_PER_ELEMENT);
    const result = this.#find(name)(...numbers);
    if (result instanceof Promise) return result.then((value) => Number(value ?? 0));
    if (typeof result === "string") {
      this.#result = ENCODER.encode(result);
    } else if (ArrayBuffer.isView(result)) {
      this.#result = new Uint8Array(result.buffer, result.byteOffset, result.byteLength);
    } else {
      return Number(result ?? 0);
    }
    return this.#result.length;
  }

  #find(name: number): Functions[string] {
    const found = this.#byAddress.get(name) ?? this.#functions[this.#memory.text(name)];
    if (!found) throw new Error(`The worker has no function ${this.#memory.text(name)}`);
    this.#byAddress.set(name, found);
    return found;
  }
}
