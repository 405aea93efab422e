import { button, find, input, onSubmit, part } from "./dom.js";
import { acceptFiles } from "./drop.js";
import { bytes, count } from "./format.js";
import { attempt } from "./problems.js";
import type { LoadOptions, Model, Progress, Weft } from "./weft/index.js";

/** The one loaded model, which all views share, and the panel that loads it. */
export class Shelf {
  #model: Model | undefined;
  #loading: AbortController | undefined;
  readonly #watchers: ((model: Model | undefined) => void)[] = [];

  constructor(weft: Weft) {
    onSubmit("model-form", () => {
      const source = input("model-source").value.trim();
      attempt(() => this.load((options) => weft.load(source, options)));
    });
    acceptFiles(part("model-drop"), input("model-files"), (files) =>
      this.load((options) => weft.load(files, options)),
    );
    button("model-cancel").addEventListener("click", () => this.#loading?.abort());
  }

  get model(): Model | undefined {
    return this.#model;
  }

  /** Calls `watcher` now, and whenever the model changes. */
  watch(watcher: (model: Model | undefined) => void): void {
    this.#watchers.push(watcher);
    watcher(this.#model);
  }

  /** The old model stays until the new one has loaded, so a failure loses nothing. */
  async load(loader: (options: LoadOptions) => Promise<Model>): Promise<void> {
    this.#loading?.abort();
    const loading = new AbortController();
    this.#loading = loading;
    showProgress({ stage: "load", file: "", done: 0, total: 0 });
    try {
      const model = await loader({ signal: loading.signal, onProgress: showProgress });
      const old = this.#model;
      this.#model = model;
      describe(model);
      for (const watcher of this.#watchers) watcher(model);
      await old?.close();
    } finally {
      if (this.#loading === loading) part("model-progress").hidden = true;
    }
  }
}

function showProgress({ stage, done, total }: Progress): void {
  const bar = find("model-bar", HTMLProgressElement);
  if (total > 0) bar.value = done / total;
  else bar.removeAttribute("value");
  const work = stage === "download" ? "Downloading" : "Moving to the GPU";
  part("model-stage").textContent =
    total > 0 ? `${work}: ${bytes(done)} of ${bytes(total)}` : "Opening…";
  part("model-progress").hidden = false;
}

function describe({ info }: Model): void {
  part("model-name").textContent = info.name;
  part("model-facts").textContent =
    `${count(info.parameters)} parameters · ${info.layers} layers · context of ${info.context}`;
  find("models", HTMLDetailsElement).open = false;
}
