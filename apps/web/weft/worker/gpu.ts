// The JavaScript half of the `browser` driver: what src/gpu/drivers/browser calls.

import { Device, type Dispatch, Fault, type Pipeline } from "./device.js";
import type { Functions, Memory } from "./host.js";
import type * as gpu from "./webgpu.js";

/** Those that the driver reads. The rest stay at their defaults. */
const RAISED_LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxBindingsPerBindGroup",
  "maxComputeWorkgroupsPerDimension",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupStorageSize",
];

const MATRIX_FEATURE = "chromium-experimental-subgroup-matrix";
const FEATURES = ["subgroups", "shader-f16", MATRIX_FEATURE];
/** A browser that does not tell the machine's memory is taken to have this many GiB. */
const USUAL_MEMORY = 8;

const { gpu: entry, deviceMemory } = navigator as { gpu?: gpu.Gpu; deviceMemory?: number };

export async function requestAdapter(): Promise<gpu.Adapter | null> {
  return (await entry?.requestAdapter({ powerPreference: "high-performance" })) ?? null;
}

async function requestDevice(adapter: gpu.Adapter, baseline: boolean): Promise<gpu.Device> {
  if (baseline) return adapter.requestDevice({});
  return adapter.requestDevice({
    requiredFeatures: FEATURES.filter((name) => adapter.features.has(name)),
    requiredLimits: Object.fromEntries(RAISED_LIMITS.map((name) => [name, adapter.limits[name]])),
  });
}

/** The objects that C++ knows by number. 0 stands for none. */
export class GpuBridge {
  readonly #objects = new Map<number, object>();
  #count = 0;
  #adapter: gpu.Adapter | null = null;

  get hasLostDevice(): boolean {
    return [...this.#objects.values()].some(
      (it) => it instanceof Device && it.fault === Fault.lost,
    );
  }

  functions(memory: Memory): Functions {
    const device = (handle: number) => this.#get<Device>(handle);
    const buffer = (handle: number) => this.#get<gpu.Buffer>(handle);
    const pipeline = (handle: number) => this.#get<Pipeline>(handle);
    return {
      findAdapter: async () => {
        this.#adapter = await requestAdapter();
        return this.#adapter !== null;
      },
      adapterName: () => this.#adapterName(),
      adapterVendor: () => String(this.#adapter?.info.vendor ?? ""),
      matrixShapes: () => this.#matrixShapes(),
      // WebGPU tells of no memory. Most GPUs that it runs on share the machine's.
      memoryBytes: () => 0.75 * (deviceMemory ?? USUAL_MEMORY) * 2 ** 30,
      isOnMetal: () => /Macintosh|iPhone|iPad/.test(navigator.userAgent),
      adapterProperty: (name, size) => this.#adapterProperty(memory.text(name, size)),
      openDevice: async (baseline) => {
        const opened = this.#adapter && requestDevice(this.#adapter, baseline !== 0);
        const found = await opened?.catch(() => undefined);
        return this.#add(found && new Device(found));
      },
      drop: (handle) => {
        (this.#objects.get(handle) as { destroy?(): void } | undefined)?.destroy?.();
        this.#objects.delete(handle);
      },
      fault: (it) => device(it).fault,
      faultMessage: (it) => device(it).faultMessage,
      lose: (it) => device(it).destroy(),

      allocate: async (it, size, isDownload) =>
        this.#add(await device(it).allocate(size, isDownload !== 0)),
      compile: (it, name, nameSize, code, codeSize, flags, flagCount) => {
        const writable = [...memory.bytes(flags, flagCount)].map(Boolean);
        const label = memory.text(name, nameSize);
        return this.#add(device(it).compile(label, memory.text(code, codeSize), writable));
      },
      finishCompiling: async (it) => {
        await pipeline(it).ready;
        return pipeline(it).compiled !== undefined;
      },
      compilerMessage: (it) => pipeline(it).message,
      record: (it, address, size) =>
        this.#add(this.#record(device(it), memory.doubles(address, size))),

      upload: (it, to, offset, address, size, mostPerSubmission) =>
        device(it).upload(buffer(to), offset, memory.bytes(address, size), mostPerSubmission),
      copy: (it, from, start, to, offset, size) =>
        device(it).copy(buffer(from), start, buffer(to), offset, size),
      run: (it, recording) => device(it).run(this.#get<Dispatch[]>(recording)),
      submit: (it, serial) => device(it).submit(serial),
      finished: (it) => device(it).finished,
      finish: (it, serial) => device(it).finish(serial),
      // The memory cannot grow while WebAssembly waits, so the view stays valid.
      fetch: (it, from, address, size) =>
        device(it).fetch(buffer(from), memory.bytes(address, size)),
    };
  }

  #add(object: object | undefined): number {
    if (!object) return 0;
    this.#objects.set(++this.#count, object);
    return this.#count;
  }

  #get<T>(handle: number): T {
    return this.#objects.get(handle) as T;
  }

  #adapterName(): string {
    const { description, vendor, architecture } = this.#adapter?.info ?? {};
    return String(description || [vendor, architecture].join(" ").trim() || "This GPU");
  }

  #adapterProperty(name: string): number {
    const adapter = this.#adapter;
    const isOffered = adapter?.features.has(name) || entry?.wgslLanguageFeatures?.has(name);
    return Number(adapter?.limits[name] ?? adapter?.info[name] ?? isOffered ?? 0);
  }

  /** M, N and K of each product of f16 with f32 sums. */
  #matrixShapes(): Uint8Array {
    const adapter = this.#adapter;
    const hasTiles = adapter?.features.has(MATRIX_FEATURE) && adapter.features.has("shader-f16");
    const shapes = (hasTiles && adapter?.info.subgroupMatrixConfigs) || [];
    return Uint8Array.from(
      shapes
        .filter((it) => it.componentType === "f16" && it.resultComponentType === "f32")
        .flatMap(({ M, N, K }) => [M, N, K]),
    );
  }

  /** Each dispatch is its pipeline, its grid, and a count of bindings: buffer, offset and size. */
  #record(device: Device, numbers: Float64Array): Dispatch[] {
    let read = 0;
    const next = () => numbers[read++] as number;
    const dispatches: Dispatch[] = [];
    while (read < numbers.length) {
      const pipeline = this.#get<Required<Pipeline>>(next());
      const grid: Dispatch["grid"] = [next(), next()];
      const ranges = Array.from({ length: next() }, () => ({
        buffer: this.#get<gpu.Buffer>(next()),
        offset: next(),
        size: next(),
      }));
      dispatches.push({
        pipeline: pipeline.compiled,
        bindings: device.bind(pipeline, ranges),
        grid,
      });
    }
    return dispatches;
  }
}
