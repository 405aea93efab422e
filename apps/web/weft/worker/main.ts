// The worker: it answers the page's requests in order.

import { WeftError } from "../errors.js";
import type { FromWorker, Request, ToWorker } from "../protocol.js";
import { type Caller, Engine, type Module } from "./engine.js";
import { requestAdapter } from "./gpu.js";

const BUILD = "Suspending" in WebAssembly ? "jspi" : "asyncify";

async function start(): Promise<Engine> {
  if (!(await requestAdapter())) {
    const remedy = "turn on hardware acceleration, or use another browser";
    throw new WeftError("no-webgpu", `This browser's WebGPU offers no GPU; ${remedy}.`);
  }
  try {
    const factory: { default(): Promise<Module> } = await import(`./weft-${BUILD}.js`);
    return new Engine(await factory.default());
  } catch (cause) {
    const kind = cause instanceof RangeError ? "out-of-memory" : "unsupported";
    throw new WeftError(kind, `Weft's ${BUILD} build did not start (${cause}); reload the page.`);
  }
}

const started = start();

async function answer({ method, parameters }: Request, caller: Caller): Promise<unknown> {
  const engine = await started;
  switch (method) {
    case "mount":
      return engine.files.mount(parameters.path, parameters.files);
    case "unmount":
      return engine.files.unmount(parameters.path);
    case "read":
      return engine.files.read(parameters.path, parameters.names);
    case "remove":
      return engine.files.remove(parameters.path);
    case "open":
      return { ...((await engine.ask(method, parameters)) as object), build: BUILD };
    case "stats":
      return { ...((await engine.ask(method, parameters)) as object), heapBytes: engine.heapBytes };
    default:
      return engine.ask(method, parameters, caller);
  }
}

function send(message: FromWorker): void {
  postMessage(message);
}

async function serve(request: Request, caller: Caller): Promise<void> {
  try {
    send({ id: request.id, result: await answer(request, caller) });
  } catch (cause) {
    const { kind, message } =
      cause instanceof WeftError
        ? cause
        : new WeftError(cause instanceof RangeError ? "out-of-memory" : "io", `${cause}.`);
    send({ id: request.id, error: { kind, message } });
  }
}

const unanswered = new Map<number, { isAborted: boolean }>();
let queue: Promise<unknown> = started.catch(() => undefined);

addEventListener("message", ({ data: request }: MessageEvent<ToWorker>) => {
  const { id } = request;
  if (request.method === "abort") {
    const caller = unanswered.get(id);
    if (caller) caller.isAborted = true;
    return;
  }
  const caller = { isAborted: false, report: (report) => send({ id, report }) } satisfies Caller;
  unanswered.set(id, caller);
  queue = queue.then(() => serve(request, caller)).then(() => unanswered.delete(id));
});
