/** What went wrong, for callers that react to some failures and not to others. */
export type WeftErrorKind =
  /** The browser has no WebGPU, or offers no GPU. */
  | "no-webgpu"
  /** The GPU or the tab has too little memory. A smaller model or batch may still work. */
  | "out-of-memory"
  /** The GPU was reset or the worker ended. Every later call fails too; open Weft again. */
  | "device-lost"
  /** The GPU refused a shader or a command. */
  | "device"
  /** A wrong value or setting. */
  | "invalid-argument"
  /** A file that is damaged, or is not what it should be. */
  | "invalid-file"
  /** A file that is missing or cannot be read. */
  | "io"
  /** A download that failed. */
  | "network"
  /** Valid, but beyond what Weft or this browser does. */
  | "unsupported"
  /** A computation left the finite numbers. */
  | "numeric";

/** The one error that Weft throws, aborts aside. Its message is a sentence fit to show. */
export class WeftError extends Error {
  override readonly name = "WeftError";
  /** Unlike the message, it stays the same from version to version. */
  readonly kind: WeftErrorKind;

  constructor(kind: WeftErrorKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}
