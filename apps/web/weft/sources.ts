// From what a caller names as a model to its files.

import { Downloads } from "./download.js";
import { WeftError } from "./errors.js";
import type { LoadOptions, ModelSource } from "./types.js";

const HUB = "https://huggingface.co";
const HUB_NAME = /^(?<repository>\w[\w.-]*\/[\w.-]+)(?::(?<file>.+\.gguf))?$/;
const SPLIT_GGUF = /-\d{5}-of-(\d{5})\.gguf$/;
const ADAPTER_CONFIG = "adapter_config.json";
const SETTINGS_FILES = [
  "generation_config.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "chat_template.jinja",
];

const SENTENCE_FILES = ["sentence_bert_config.json", "config_sentence_transformers.json"];
/** Where sentence-transformers says how a model pools: the only file of a subfolder that counts. */
const POOLING_CONFIG = /^\d+_Pooling\/config\.json$/;

interface Files {
  name: string;
  files: File[];
}

/** Whether it names something in a folder, and so cannot lead out of it. */
function isPlainName(name: string): boolean {
  return !/^\.{0,2}$|\//.test(name);
}

/** The path on the hub of `owner/name` or `owner/name:FILE.gguf`, and nothing for other text. */
function hubPath(name: string): string | undefined {
  const { repository, file } = HUB_NAME.exec(name)?.groups ?? {};
  if (!repository || repository.endsWith(".gguf")) return undefined;
  const parts = [...repository.split("/"), "resolve", "main", ...(file?.split("/") ?? [])];
  if (!parts.every(isPlainName)) return undefined;
  return parts.map(encodeURIComponent).join("/") + (file ? "" : "/");
}

function refuseName(name: string): never {
  throw new WeftError("invalid-argument", `A file cannot be named "${name}" here; rename it.`);
}

/** Files by their names alone. Of those in a chosen folder, the ones in its subfolders go. */
export function filesOf(source: File | Iterable<File>): File[] {
  const given = source instanceof File ? [source] : [...source];
  if (given.length === 0 || !given.every((file) => file instanceof File)) {
    throw new WeftError("invalid-argument", "No file was given; choose at least one.");
  }
  const files = given.filter((file) => (file.webkitRelativePath ?? "").split("/").length <= 2);
  const names = new Set<string>();
  for (const { name } of files) {
    if (names.has(name) || !isPlainName(name)) refuseName(name);
    names.add(name);
  }
  return files;
}

function localFiles(source: File | Iterable<File>): Files {
  const files = filesOf(source);
  const gguf = files.find((file) => file.name.endsWith(".gguf"));
  return { name: gguf?.name ?? (files[0]?.webkitRelativePath?.split("/")[0] || "model"), files };
}

function urlOf(source: string | URL, options: LoadOptions): URL {
  const path = typeof source === "string" && hubPath(source);
  const address = path ? `${String(options.hub ?? HUB).replace(/\/$/, "")}/${path}` : source;
  if (address === "" || !URL.canParse(address, location.href)) {
    throw new WeftError(
      "invalid-argument",
      `"${source}" names no model; give owner/name or a URL.`,
    );
  }
  const url = new URL(address, location.href);
  if (!/(\.gguf|\/)$/.test(url.pathname)) url.pathname += "/";
  return url;
}

/** Empty for a folder. */
function fileNameOf(url: URL): string {
  try {
    return decodeURIComponent(url.pathname.slice(url.pathname.lastIndexOf("/") + 1));
  } catch (cause) {
    const message = `${url} has a % that encodes no text; write it as %25.`;
    throw new WeftError("invalid-argument", message, { cause });
  }
}

async function parseJson(file: File): Promise<Record<string, unknown>> {
  try {
    return { ...JSON.parse(await file.text()) };
  } catch (cause) {
    const message = `${file.name} is not JSON; check the model's address, or get a fresh copy.`;
    throw new WeftError("invalid-file", message, { cause });
  }
}

/** Collects the files that lie beside or under one URL. */
class Remote {
  readonly files: File[] = [];
  readonly #url: URL;
  readonly #downloads: Downloads;

  constructor(url: URL, downloads: Downloads) {
    this.#url = url;
    this.#downloads = downloads;
  }

  async take(name: string): Promise<File | null> {
    const path = name.split("/").map(encodeURIComponent).join("/");
    const url = new URL(path + this.#url.search, this.#url);
    const file = await this.#downloads.get(url, name);
    if (file) this.files.push(file);
    return file;
  }

  async need(name: string): Promise<File> {
    const file = await this.take(name);
    if (file) return file;
    const folder = new URL(".", this.#url);
    throw new WeftError("network", `${folder} has no ${name}; check the model's name or address.`);
  }
}

async function takeGguf(remote: Remote, name: string): Promise<void> {
  if (!isPlainName(name)) refuseName(name);
  const count = SPLIT_GGUF.exec(name)?.[1];
  for (let part = 1; part <= Number(count ?? 1); part += 1) {
    await remote.need(
      name.replace(SPLIT_GGUF, `-${String(part).padStart(5, "0")}-of-${count}.gguf`),
    );
  }
}

async function takeWeights(remote: Remote): Promise<void> {
  if (await remote.take("model.safetensors")) return;
  const index =
    (await remote.take("model.safetensors.index.json")) ?? (await remote.need("model.safetensors"));
  const shards = Object.values((await parseJson(index)).weight_map ?? {});
  for (const shard of new Set(shards)) {
    if (typeof shard !== "string" || !isPlainName(shard)) {
      const cause = `${index.name} names ${JSON.stringify(shard)}, which is no file beside it`;
      throw new WeftError("invalid-file", `${cause}; get a fresh copy.`);
    }
    await remote.need(shard);
  }
}

async function takeFolder(remote: Remote): Promise<void> {
  const config = await remote.take("config.json");
  const isAdapter = !config && (await remote.take(ADAPTER_CONFIG)) !== null;
  if (!isAdapter) await parseJson(config ?? (await remote.need("config.json")));
  if (!(await remote.take("tokenizer.json"))) {
    for (const name of ["merges.txt", "added_tokens.json"]) await remote.take(name);
    for (const name of ["vocab.json", "tokenizer.model", "vocab.txt"]) {
      if (await remote.take(name)) break;
    }
  }
  for (const name of SETTINGS_FILES) await remote.take(name);
  await (isAdapter ? remote.need("adapter_model.safetensors") : takeWeights(remote));
}

async function takeEmbedder(remote: Remote): Promise<void> {
  await takeFolder(remote);
  const modules = await remote.take("modules.json");
  if (!modules) return;
  for (const name of SENTENCE_FILES) await remote.take(name);
  for (const module of Object.values(await parseJson(modules))) {
    const name = `${(module as { path?: unknown } | null)?.path}/config.json`;
    if (POOLING_CONFIG.test(name)) await remote.need(name);
  }
}

function isAddress(source: ModelSource): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

async function resolve(
  source: ModelSource,
  options: LoadOptions,
  take = takeFolder,
): Promise<Files> {
  if (!isAddress(source)) return localFiles(source);
  const url = urlOf(source, options);
  const downloads = await Downloads.open(url, options);
  const remote = new Remote(url, downloads);
  const file = fileNameOf(url);
  await (file ? takeGguf(remote, file) : take(remote));
  await downloads.commit();
  return { name: String(source), files: remote.files };
}

/** A LoRA folder that comes alone may only lead to the hub, never to an address of its choosing. */
async function baseOf(config: File): Promise<string> {
  const base = (await parseJson(config)).base_model_name_or_path;
  if (typeof base === "string" && hubPath(base)) return base;
  throw new WeftError(
    "invalid-argument",
    `This is a LoRA for ${JSON.stringify(base)}, which is not on the hub; load that model with this as its adapter.`,
  );
}

/** The files of a model, and those of its LoRA if it has one. */
export async function resolveModel(
  source: ModelSource,
  options: LoadOptions,
): Promise<Files & { adapter?: File[] }> {
  const model = await resolve(source, options);
  if (options.adapter)
    return { ...model, adapter: (await resolve(options.adapter, options)).files };
  const config = model.files.find((file) => file.name === ADAPTER_CONFIG);
  if (!config) return model;
  return { ...(await resolve(await baseOf(config), options)), adapter: model.files };
}

/** The files of a model that embeds or reranks, with the one that says how it pools. */
export async function resolveEmbedder(source: ModelSource, options: LoadOptions): Promise<Files> {
  if (isAddress(source) || source instanceof File) return resolve(source, options, takeEmbedder);
  const given = [...source];
  const pathOf = (file: File) => file.webkitRelativePath?.replace(/^[^/]*\//, "") || file.name;
  const isPooling = (file: File) => POOLING_CONFIG.test(pathOf(file));
  const { name, files } = localFiles(given.filter((file) => !isPooling(file)));
  const pooling = given.filter(isPooling).map((file) => new File([file], pathOf(file)));
  return { name, files: [...files, ...pooling] };
}
