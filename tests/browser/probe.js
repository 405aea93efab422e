// The worker around probe.cpp. The tests call `probe` in it.

import { Engine } from "./weft/worker/engine.js";
import createModule from "./weft_probe.js";

const engine = new Engine(await createModule());
let folders = 0;

globalThis.probe = {
  cases: () => engine.ask("cases", {}),
  features: () => engine.ask("features", {}),

  /** The file of results, in base64. */
  async compute(name, device) {
    await engine.ask("compute", { name, device, path: "/tmp/results" });
    const [file] = engine.files.read("/tmp", ["results"]);
    return new FileReaderSync().readAsDataURL(file).split(",")[1];
  },

  async encode(url, texts, prompt) {
    const file = new File([await (await fetch(url)).blob()], url.split("/").at(-1));
    folders += 1;
    engine.files.mount(`/files-${folders}`, [file]);
    return engine.ask("encode", { path: `/files-${folders}/${file.name}`, texts, prompt });
  },
};

postMessage("ready");
