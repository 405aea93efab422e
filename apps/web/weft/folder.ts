import type { Channel } from "./channel.js";

/** Files that the worker sees as a read-only folder for as long as anything holds it. */
export class Folder {
  readonly path: string;
  readonly files: File[];
  readonly #channel: Channel;
  #holders = 1;

  private constructor(channel: Channel, files: File[]) {
    this.path = channel.freshPath("files");
    this.files = files;
    this.#channel = channel;
  }

  static async mount(channel: Channel, files: File[]): Promise<Folder> {
    const folder = new Folder(channel, files);
    await channel.call("mount", { path: folder.path, files });
    return folder;
  }

  /** The path of the model in it: a GGUF file, unless there is a `config.json` with weights. */
  get modelPath(): string {
    const named = (suffix: string) => this.files.find((file) => file.name.endsWith(suffix));
    const lone = this.files.length === 1 && !named(".safetensors") ? this.files[0] : undefined;
    const file = named(".safetensors") ? undefined : (named(".gguf") ?? lone);
    return file ? `${this.path}/${file.name}` : this.path;
  }

  hold(): Folder {
    this.#holders += 1;
    return this;
  }

  async release(): Promise<void> {
    this.#holders -= 1;
    if (this.#holders === 0) await this.#channel.tidy("unmount", { path: this.path });
  }
}
