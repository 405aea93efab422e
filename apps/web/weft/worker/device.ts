import type * as gpu from "./webgpu.js";
import { BufferUsage, COMPUTE_STAGE, MAP_READ } from "./webgpu.js";

const DEVICE_USAGE = BufferUsage.storage | BufferUsage.copySource | BufferUsage.copyTarget;
const DOWNLOAD_USAGE = BufferUsage.mapRead | BufferUsage.copyTarget;

/** As `Fault` in src/gpu/drivers/browser/device.cpp. */
export const Fault = { none: 0, lost: 1, outOfMemory: 2, refused: 3 };

export interface Pipeline {
  layout: gpu.BindGroupLayout;
  /** Settles once `compiled` or `message` is set. */
  ready: Promise<void>;
  compiled?: gpu.ComputePipeline;
  message?: string;
}

export interface Dispatch {
  pipeline: gpu.ComputePipeline;
  bindings: gpu.BindGroup;
  grid: [number, number];
}

/** One GPUDevice with the work that is being gathered for it. No method throws for a GPU's fault. */
export class Device {
  /** The first, after which buffers no longer hold what the program thinks they do. */
  fault = Fault.none;
  faultMessage = "";
  /** The last submission known to have ended. */
  finished = 0;
  readonly #device: gpu.Device;
  readonly #inFlight = new Map<number, Promise<void>>();
  /** Each download is mapped as soon as it is submitted, which spares its reader a round trip. */
  readonly #mappings = new WeakMap<gpu.Buffer, Promise<unknown>>();
  readonly #gatheredDownloads = new Set<gpu.Buffer>();
  #encoder: gpu.CommandEncoder | undefined;
  #relay: gpu.Buffer | undefined;
  #relayed = 0;

  constructor(device: gpu.Device) {
    this.#device = device;
    device.lost.then(() => this.#lose());
    // Safari lacks the attribute `onuncapturederror`.
    device.addEventListener("uncapturederror", ({ error }) => {
      if (this.fault !== Fault.none) return;
      const isMemory = error.constructor.name === "GPUOutOfMemoryError";
      this.fault = isMemory ? Fault.outOfMemory : Fault.refused;
      this.faultMessage = error.message;
    });
  }

  /** Nothing if the GPU has no room. */
  async allocate(size: number, isDownload: boolean): Promise<gpu.Buffer | undefined> {
    const usage = isDownload ? DOWNLOAD_USAGE : DEVICE_USAGE;
    this.#device.pushErrorScope("out-of-memory");
    const buffer = this.#device.createBuffer({ size, usage });
    return (await this.#device.popErrorScope().catch(() => this.#lose())) ? undefined : buffer;
  }

  compile(label: string, code: string, writable: boolean[]): Pipeline {
    const device = this.#device;
    // A layout derived from the shader would leave out the bindings that it happens not to use.
    const layout = device.createBindGroupLayout({
      entries: writable.map((isWritable, binding) => ({
        binding,
        visibility: COMPUTE_STAGE,
        buffer: { type: isWritable ? "storage" : "read-only-storage" },
      })),
    });
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ label, code });
    const refusal = device.popErrorScope().catch(() => null);
    const compiling = device.createComputePipelineAsync({
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module, entryPoint: "main" },
    });
    const ready = compiling.then(
      (compiled) => {
        pipeline.compiled = compiled;
      },
      async (error) => {
        pipeline.message = (await refusal)?.message ?? String(error);
      },
    );
    const pipeline: Pipeline = { layout, ready };
    return pipeline;
  }

  bind(pipeline: Pipeline, ranges: { buffer: gpu.Buffer; offset: number; size: number }[]) {
    const entries = ranges.map((resource, binding) => ({ binding, resource }));
    return this.#device.createBindGroup({ layout: pipeline.layout, entries });
  }

  /**
   * A write to the queue takes effect before all commands of its submission. One that must follow
   * some goes to a fresh part of the relay, and a command copies it from there.
   */
  upload(to: gpu.Buffer, offset: number, bytes: Uint8Array, mostPerSubmission: number): void {
    if (!this.#encoder) {
      this.#device.queue.writeBuffer(to, offset, bytes);
      return;
    }
    this.#relay ??= this.#device.createBuffer({ size: mostPerSubmission, usage: DEVICE_USAGE });
    this.#device.queue.writeBuffer(this.#relay, this.#relayed, bytes);
    this.copy(this.#relay, this.#relayed, to, offset, bytes.length);
    this.#relayed += bytes.length;
  }

  copy(from: gpu.Buffer, start: number, to: gpu.Buffer, offset: number, size: number): void {
    if (to.usage === DOWNLOAD_USAGE) {
      if (to.mapState !== "unmapped") to.unmap(); // Its last contents were never read.
      this.#gatheredDownloads.add(to);
    }
    this.#commands().copyBufferToBuffer(from, start, to, offset, size);
  }

  run(dispatches: Dispatch[]): void {
    const pass = this.#commands().beginComputePass();
    for (const { pipeline, bindings, grid } of dispatches) {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, bindings);
      pass.dispatchWorkgroups(grid[0], grid[1]);
    }
    pass.end();
  }

  submit(serial: number): void {
    const queue = this.#device.queue;
    queue.submit(this.#encoder ? [this.#encoder.finish()] : []);
    for (const buffer of this.#gatheredDownloads) {
      this.#mappings.set(
        buffer,
        buffer.mapAsync(MAP_READ).catch(() => undefined),
      );
    }
    this.#gatheredDownloads.clear();
    this.#encoder = undefined;
    this.#relayed = 0;
    const retire = () => {
      this.finished = Math.max(this.finished, serial);
      this.#inFlight.delete(serial);
    };
    this.#inFlight.set(
      serial,
      queue.onSubmittedWorkDone().then(retire, () => this.#lose()),
    );
  }

  async finish(serial: number): Promise<void> {
    await this.#inFlight.get(serial);
  }

  /** Only a lost device fails to map a buffer. */
  async fetch(download: gpu.Buffer, into: Uint8Array): Promise<void> {
    await this.#mappings.get(download);
    if (download.mapState !== "mapped") return this.#lose();
    into.set(new Uint8Array(download.getMappedRange(0, into.length)));
    download.unmap();
  }

  destroy(): void {
    this.#device.destroy();
    this.#lose();
  }

  #commands(): gpu.CommandEncoder {
    this.#encoder ??= this.#device.createCommandEncoder();
    return this.#encoder;
  }

  #lose(): void {
    this.fault = Fault.lost;
  }
}
