// The part of WebGPU that the bridge uses. TypeScript's own library does not declare it.

export const BufferUsage = { mapRead: 0x1, copySource: 0x4, copyTarget: 0x8, storage: 0x80 };
export const MAP_READ = 0x1;
export const COMPUTE_STAGE = 0x4;

export interface Gpu {
  readonly wgslLanguageFeatures?: ReadonlySet<string>;
  requestAdapter(options: { powerPreference: "high-performance" }): Promise<Adapter | null>;
}

export interface MatrixConfig {
  readonly componentType: string;
  readonly resultComponentType: string;
  readonly M: number;
  readonly N: number;
  readonly K: number;
}

export interface Adapter {
  readonly features: ReadonlySet<string>;
  readonly limits: Readonly<Record<string, number>>;
  readonly info: Readonly<Record<string, unknown>> & {
    readonly subgroupMatrixConfigs?: readonly MatrixConfig[];
  };
  requestDevice(descriptor: {
    requiredFeatures?: string[];
    requiredLimits?: Record<string, number | undefined>;
  }): Promise<Device>;
}

/** Objects that are only passed back. */
type Opaque<Name> = { readonly opaque: Name };
export type BindGroup = Opaque<"BindGroup">;
export type BindGroupLayout = Opaque<"BindGroupLayout">;
export type ComputePipeline = Opaque<"ComputePipeline">;

export interface Device {
  readonly queue: Queue;
  readonly lost: Promise<unknown>;
  addEventListener(
    type: "uncapturederror",
    listener: (event: { error: { message: string } }) => void,
  ): void;
  pushErrorScope(filter: "out-of-memory" | "validation"): void;
  popErrorScope(): Promise<{ message: string } | null>;
  createBuffer(descriptor: { size: number; usage: number }): Buffer;
  createShaderModule(descriptor: { label: string; code: string }): Opaque<"ShaderModule">;
  createBindGroupLayout(descriptor: {
    entries: {
      binding: number;
      visibility: number;
      buffer: { type: "storage" | "read-only-storage" };
    }[];
  }): BindGroupLayout;
  createPipelineLayout(descriptor: { bindGroupLayouts: BindGroupLayout[] }): Opaque<"Layout">;
  createComputePipelineAsync(descriptor: {
    label: string;
    layout: Opaque<"Layout">;
    compute: { module: Opaque<"ShaderModule">; entryPoint: string };
  }): Promise<ComputePipeline>;
  createBindGroup(descriptor: {
    layout: BindGroupLayout;
    entries: { binding: number; resource: { buffer: Buffer; offset: number; size: number } }[];
  }): BindGroup;
  createCommandEncoder(): CommandEncoder;
  destroy(): void;
}

export interface Queue {
  writeBuffer(buffer: Buffer, offset: number, data: Uint8Array): void;
  submit(commands: Opaque<"CommandBuffer">[]): void;
  onSubmittedWorkDone(): Promise<void>;
}

export interface Buffer {
  readonly usage: number;
  readonly mapState: "unmapped" | "pending" | "mapped";
  mapAsync(mode: number): Promise<void>;
  getMappedRange(offset: number, size: number): ArrayBuffer;
  unmap(): void;
  destroy(): void;
}

export interface CommandEncoder {
  copyBufferToBuffer(from: Buffer, start: number, to: Buffer, offset: number, size: number): void;
  beginComputePass(): {
    setPipeline(pipeline: ComputePipeline): void;
    setBindGroup(index: number, group: BindGroup): void;
    dispatchWorkgroups(x: number, y: number): void;
    end(): void;
  };
  finish(): Opaque<"CommandBuffer">;
}
