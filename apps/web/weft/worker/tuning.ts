// Keeps the tuner's choices from one visit to the next, in the browser's cache storage.

import type { Functions, Memory } from "./host.js";

const CACHE_NAME = "weft-tuning";

/** A private window may refuse all storage. Then each visit times its kernels again. */
const openCache = async () => globalThis.caches?.open(CACHE_NAME).catch(() => undefined);
const keyOf = (name: string) => new URL(`/weft-tuning/${name}`, import.meta.url);

export function tuningFunctions(memory: Memory): Functions {
  let loaded = "";
  return {
    loadTuning: async (name, size) => {
      const key = keyOf(memory.text(name, size));
      const stored = await (await openCache())?.match(key);
      loaded = (await stored?.text()) ?? "";
    },
    loadedTuning: () => loaded,
    saveTuning: async (name, nameSize, text, textSize) => {
      const key = keyOf(memory.text(name, nameSize));
      const choices = new Response(memory.text(text, textSize));
      await (await openCache())?.put(key, choices).catch(() => undefined);
    },
  };
}
