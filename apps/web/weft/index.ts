// Weft in a browser tab: language models that run and train on the visitor's own GPU.

export { clearCache } from "./download.js";
export { Embedder } from "./embedder.js";
export { WeftError, type WeftErrorKind } from "./errors.js";
export { Chat, Model } from "./model.js";
export { Training } from "./training.js";
export type * from "./types.js";
export { Weft } from "./weft.js";
export { zip } from "./zip.js";
