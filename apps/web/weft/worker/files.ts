// The worker's file system. What the library writes lies in JavaScript's memory. The page's files
// are mounted as they are, and each read fetches only its own bytes from the disk.

type Read = (stream: { node: { name: string } }, ...rest: unknown[]) => number;

/** The part of Emscripten's `FS` that is used here. */
export interface FileSystem {
  filesystems: { WORKERFS: { stream_ops: { read: Read } } };
  ErrnoError: new (errno: number) => object;
  mount(type: object, options: { files: File[] }, path: string): void;
  unmount(path: string): void;
  mkdir(path: string): void;
  rmdir(path: string): void;
  unlink(path: string): void;
  readdir(path: string): string[];
  readFile(path: string): Uint8Array<ArrayBuffer>;
  analyzePath(path: string): { exists: boolean; object?: { isFolder: boolean } };
}

const EIO = 29;

export class Files {
  readonly #system: FileSystem;

  /** `onRead` hears of each read of a mounted file, and may throw to make it fail. */
  constructor(system: FileSystem, onRead: (file: string, bytes: number) => void) {
    this.#system = system;
    const operations = system.filesystems.WORKERFS.stream_ops;
    const { read } = operations;
    // A file that has changed on the disk throws a DOMException, which C++ could not catch.
    operations.read = (stream, ...rest) => {
      try {
        const bytes = read(stream, ...rest);
        onRead(stream.node.name, bytes);
        return bytes;
      } catch {
        throw new system.ErrnoError(EIO);
      }
    };
  }

  mount(path: string, files: File[]): void {
    this.#system.mkdir(path);
    this.#system.mount(this.#system.filesystems.WORKERFS, { files }, path);
  }

  unmount(path: string): void {
    this.#system.unmount(path);
    this.#system.rmdir(path);
  }

  /** Those of the named files that the folder has. */
  read(folder: string, names: string[]): File[] {
    return names
      .filter((name) => this.#system.analyzePath(`${folder}/${name}`).exists)
      .map((name) => new File([this.#system.readFile(`${folder}/${name}`)], name));
  }

  remove(path: string): void {
    const { exists, object } = this.#system.analyzePath(path);
    if (object?.isFolder) {
      for (const name of this.#system.readdir(path)) {
        if (name !== "." && name !== "..") this.remove(`${path}/${name}`);
      }
      this.#system.rmdir(path);
    } else if (exists) {
      this.#system.unlink(path);
    }
  }
}
