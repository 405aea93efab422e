import { button, find, part } from "./dom.js";
import { WeftError, type WeftErrorKind } from "./weft/index.js";

interface Explanation {
  title: string;
  advice: string;
  /** Whether nothing works until the page is loaded again. */
  fatal?: boolean;
}

const EXPLANATIONS: Partial<Record<WeftErrorKind, Explanation>> = {
  "no-webgpu": {
    title: "This browser cannot use your GPU",
    advice: "Weft computes on your own device, through a browser feature called WebGPU.",
    fatal: true,
  },
  "out-of-memory": {
    title: "There is not enough memory",
    advice: "Try a smaller or quantised model, or a smaller batch. Closing other tabs may help.",
  },
  "device-lost": {
    title: "The GPU was reset",
    advice: "The loaded model and any run are gone. Reload the page; downloaded models are kept.",
    fatal: true,
  },
  network: { title: "The download failed", advice: "" },
  "invalid-file": { title: "That file cannot be used", advice: "" },
};

let isFatal = false;

export function explain(error: unknown): void {
  if (isFatal || (error instanceof DOMException && error.name === "AbortError")) return;
  const known = error instanceof WeftError ? EXPLANATIONS[error.kind] : undefined;
  const message = error instanceof Error ? error.message : String(error);
  isFatal = known?.fatal ?? false;
  part("problem-title").textContent = known?.title ?? "That did not work";
  part("problem-advice").textContent = known?.advice || message;
  part("problem-detail").textContent = known?.advice ? message : "";
  button("problem-close").hidden = isFatal;
  button("problem-reload").hidden = !isFatal;
  if (isFatal) find("workbench", HTMLFieldSetElement).disabled = true;
  part("problem").hidden = false;
  part("problem").scrollIntoView({ block: "nearest" });
}

function dismiss(): void {
  if (!isFatal) part("problem").hidden = true;
}

/** Does what the user asked for, and explains a failure. */
export function attempt(work: () => Promise<void>): void {
  dismiss();
  work().catch(explain);
}

button("problem-close").addEventListener("click", dismiss);
button("problem-reload").addEventListener("click", () => location.reload());
