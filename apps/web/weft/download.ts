import { WeftError } from "./errors.js";
import type { LoadOptions } from "./types.js";

const CACHE_NAME = "weft-models";

/** Forgets every downloaded file. Models that are loaded go on working. */
export async function clearCache(): Promise<void> {
  await globalThis.caches?.delete(CACHE_NAME);
}

function networkError(url: URL, cause: unknown): WeftError {
  const remedy = "check the connection, and that the server lets other sites read it (CORS)";
  return new WeftError("network", `Cannot download ${url}; ${remedy}.`, { cause });
}

/** The response's bytes, counted as they pass. Nothing if the server has no such file. */
async function request(url: URL, name: string, options: LoadOptions): Promise<Response | null> {
  const response = await fetch(url, { signal: options.signal, cache: "no-store" });
  if (response.status === 404) return null;
  if (!response.ok || !response.body) {
    const remedy = [401, 403].includes(response.status)
      ? "check the name; if the model is private or gated, download its files and open those"
      : "try again later";
    throw new WeftError("network", `${url} answers with status ${response.status}; ${remedy}.`);
  }
  const length = Number(response.headers.get("Content-Length"));
  let done = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      done += chunk.length;
      // The length of a compressed response is not that of its file.
      const total = done <= length ? length : 0;
      options.onProgress?.({ stage: "download", file: name, done, total });
      controller.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter));
}

/**
 * Downloads the files of one model into the cache, where the browser keeps them on disk. They count
 * as cached only after `commit`, so a cached model costs no request and is never half of one.
 */
export class Downloads {
  readonly #options: LoadOptions;
  readonly #cache: Cache | undefined;
  readonly #listing: string;
  readonly #listed: string[] | undefined;
  readonly #stored: string[] = [];
  #complete = true;

  private constructor(options: LoadOptions, listing: string, cache?: Cache, listed?: string[]) {
    this.#options = options;
    this.#listing = listing;
    this.#cache = cache;
    this.#listed = listed;
  }

  static async open(model: URL, options: LoadOptions): Promise<Downloads> {
    const listing = new URL(model);
    listing.searchParams.append("weft-files", "");
    const cacheable = options.cache !== false && model.protocol.startsWith("http");
    // A private window may refuse all storage.
    const cache = cacheable ? await globalThis.caches?.open(CACHE_NAME).catch(() => {}) : undefined;
    const listed = await (await cache?.match(listing))?.json();
    return new Downloads(options, listing.href, cache ?? undefined, listed);
  }

  /** Nothing if the server has no such file. */
  async get(url: URL, name: string): Promise<File | null> {
    if (this.#listed && !this.#listed.includes(url.href)) return null;
    try {
      const blob = await this.#blob(url, name);
      if (blob) this.#stored.push(url.href);
      return blob && new File([blob], name);
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      throw error instanceof WeftError ? error : networkError(url, error);
    }
  }

  async commit(): Promise<void> {
    if (this.#listed || !this.#complete) return;
    await this.#cache?.put(this.#listing, Response.json(this.#stored)).catch(() => {});
  }

  async #blob(url: URL, name: string): Promise<Blob | null> {
    const cached = this.#listed && (await this.#cache?.match(url));
    if (cached) return cached.blob();
    const response = await request(url, name, this.#options);
    if (!response || !this.#cache) return response?.blob() ?? null;
    try {
      await this.#cache.put(url, response);
      const stored = await this.#cache.match(url);
      if (stored) return await stored.blob();
    } catch (error) {
      if (!(error instanceof DOMException && error.name === "QuotaExceededError")) throw error;
    }
    this.#complete = false;
    return (await request(url, name, this.#options))?.blob() ?? null;
  }
}
