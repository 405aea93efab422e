import type { Model } from "./model.js";

/** The settings of `Weft.open`. */
export interface OpenOptions {
  /** Uses WebGPU's default limits and no optional feature. */
  baseline?: boolean;
  /**
   * The bytes that tensors may take on the GPU. The default is three quarters of the machine's
   * memory, or 6 GiB where the browser does not tell.
   */
  memoryBudget?: number;
}

/** What the GPU is, and what it can do. */
export interface DeviceInfo {
  /** As much of the maker's name for the GPU as the browser tells. */
  name: string;
  /** Whether the CPU stands in for a GPU, which is hundreds of times slower. */
  software: boolean;
  /** The optional features that are in use. */
  features: string[];
  /** Its limits, by name. */
  limits: Record<string, number>;
  /** How the WebAssembly waits for the GPU. */
  build: "jspi" | "asyncify";
}

/** What `Weft.stats` gives. The counts begin at `Weft.open`. */
export interface Stats {
  /** GPU memory held now. */
  bytes: number;
  /** The most that was ever held. */
  peakBytes: number;
  /** Kernels run so far. */
  dispatches: number;
  /** Batches of work handed to the GPU so far. */
  submissions: number;
  /** The size of WebAssembly's memory, which never shrinks. */
  heapBytes: number;
}

/**
 * - `owner/name` or `owner/name:FILE.gguf` on the Hugging Face hub.
 * - The URL of a `.gguf` file or of a model's folder. A relative one begins with `.` or `/`.
 * - A GGUF file, or the files of a folder, from a file input, a drop or `Training.save`.
 */
export type ModelSource = string | URL | File | Iterable<File>;

/** How far a load has come. */
export interface Progress {
  /** "download" is skipped for local and cached files. "load" moves the weights to the GPU. */
  stage: "download" | "load";
  /** The name of the file under way. */
  file: string;
  /** Bytes. */
  done: number;
  /** Bytes; 0 while unknown. */
  total: number;
}

/** The settings of `Weft.load`. */
export interface LoadOptions {
  /** A LoRA folder to apply. */
  adapter?: ModelSource;
  /** How the weights are held. By default they stay as the file has them. */
  type?: "f32" | "f16" | "bf16" | "q8_0" | "q4_0" | "q4_k_m" | "q5_k_m" | "q6_k" | "mxfp4";
  /** Tokens per sequence. The default is the model's own, up to 4,096. */
  context?: number;
  /** How the KV cache is held. The default is the model's own half. */
  kvType?: "f16" | "bf16" | "q8_0";
  /** Whether downloads are kept in, and taken from, the browser's cache storage. Default: true. */
  cache?: boolean;
  /** The address of the hub or of a mirror. */
  hub?: string | URL;
  /** Is called as files arrive, and as weights move to the GPU. */
  onProgress?: (progress: Progress) => void;
  /** Aborting rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** How a token is drawn. The penalty applies first, and then the others in their order here. */
export interface Sampling {
  /** 0 takes the likeliest token. */
  temperature: number;
  /** 0 keeps all. */
  topK: number;
  /** Keeps the fewest likeliest tokens whose probabilities reach this sum; 1 keeps all. */
  topP: number;
  /** Drops the tokens whose probability is below this share of the likeliest's. */
  minP: number;
  /** Above 1, it makes the tokens of the prompt and the reply so far less likely. */
  repeatPenalty: number;
}

/** A model's shape and abilities. */
export interface ModelInfo {
  /** The hub name, URL or file name. */
  name: string;
  /** As transformers names it, such as "gpt2" or "llama". */
  architecture: string;
  /** The number of weights. */
  parameters: number;
  layers: number;
  heads: number;
  width: number;
  vocabulary: number;
  /** The most tokens of a prompt and its reply together. */
  context: number;
  /** Whether it has a chat template, which `Model.chat` needs. */
  canChat: boolean;
  /**
   * The defaults of `GenerateOptions`: what the model's authors suggest. A model that can chat and
   * suggests none of top-k, top-p and min-p gets a top-k of 50 and a top-p of 0.95.
   */
  sampling: Sampling;
}

/** The settings of `Model.generate`. */
export interface GenerateOptions extends Partial<Sampling> {
  /** Default: 256. */
  maxTokens?: number;
  /** Random by default. */
  seed?: number;
  /** The text ends just before the first of these. */
  stop?: string[];
  /** A JSON Schema, which the text then fits unless `maxTokens` cuts it. `{}` takes any JSON. */
  jsonSchema?: object;
  /** Aborting ends the iteration with a last piece whose reason is "cancelled". */
  signal?: AbortSignal;
}

/** The settings of `Chat.send`. */
export interface SendOptions extends GenerateOptions {
  /** Whether the reply may call the chat's tools, or must. Default: "auto". */
  toolChoice?: "auto" | "none" | "required";
}

/** A function that a model may ask its caller to run. */
export interface Tool {
  name: string;
  /** What it does, for the model. */
  description?: string;
  /** The JSON Schema of its arguments. */
  parameters?: object;
}

/** A model's request to run a tool. */
export interface ToolCall {
  id: string;
  name: string;
  /** The text of a JSON object that fits the tool's `parameters`. */
  arguments: string;
}

/** What a tool returned. */
export interface ToolResult {
  /** The `id` of its call. */
  toolCallId: string;
  content: string;
}

/** "stop" is an end of text or a stop string; "length" is `maxTokens` or a full context. */
export type FinishReason = "stop" | "length" | "cancelled";

/** What one more token, or the end, adds to a generation. */
export interface Piece {
  /** Empty within a character or a possible stop string. */
  text: string;
  /** In a chat, what the model thinks before it answers. */
  reasoning?: string;
  /** Set on the last piece of a reply that calls tools. */
  toolCalls?: ToolCall[];
  /** The new token; none for the end. */
  ids: number[];
  /** New tokens so far. */
  tokens: number;
  /** Since the first new token, so without the prompt. 0 until the second. */
  tokensPerSecond: number;
  /** Set on the last piece only. */
  finishReason?: FinishReason;
}

/** The settings of `Model.chat`. */
export interface ChatOptions {
  /** Without one, many templates write a system message of their own. */
  system?: string;
  /** The functions that replies may call. */
  tools?: Tool[];
  /** Turns reasoning on or off, if the template has a switch. */
  think?: boolean;
}

/** One entry of a chat. */
export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  reasoning?: string;
  toolCalls?: ToolCall[];
  /** For a tool's result, the call that it answers. */
  toolCallId?: string;
}

/** The settings of `Weft.loadEmbedder`. `onProgress` hears of downloads alone. */
export type EmbedderOptions = Pick<LoadOptions, "type" | "cache" | "hub" | "onProgress" | "signal">;

/** An embedder's shape and abilities. */
export interface EmbedderInfo {
  /** The hub name, URL or file name. */
  name: string;
  /** The size of a vector. */
  dimensions: number;
  /** The most tokens of one text. */
  maxTokens: number;
  /** Whether it has `rerank` in place of `embed`. */
  isReranker: boolean;
}

/** The settings of `Embedder.embed` and `rerank`. */
export interface EmbedOptions {
  /** Cuts a text that exceeds `maxTokens`, which is otherwise refused. */
  truncate?: boolean;
  /** Puts the model's own prompt of this name, such as "query", before each text. */
  promptName?: string;
  /** Keeps only so many of each vector's first values. */
  dimensions?: number;
}

/** The settings of `Model.score`. */
export interface ScoreOptions {
  /** From one window to the next; by default the context. */
  stride?: number;
  /** Aborting rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** What `Model.score` gives. */
export interface Scores {
  /** ln p of each token after the first. */
  logprobs: number[];
  /** The mean of -ln p. */
  loss: number;
  /** exp(loss). */
  perplexity: number;
}

/** The settings of `Model.trace`. */
export interface TraceOptions {
  /** How many of the likeliest tokens to give at each place. Default: 8. */
  candidates?: number;
  /** A longer text is cut, since attention grows with the square. Default: 128; at most 512. */
  maxTokens?: number;
}

/** A token that the model expected, and how much. */
export interface Candidate {
  id: number;
  /** A token that is only part of a character has U+FFFD. */
  text: string;
  probability: number;
}

/** One token of a traced text. */
export interface TracedToken {
  id: number;
  /** The characters that this token completes; empty for a begin-of-text token. */
  text: string;
  /** -log2 p of this token, in bits; null for the first, which has nothing before it. */
  surprisal: number | null;
  /** What the model expected here, the likeliest first; none for the first token. */
  candidates: Candidate[];
}

/** What `Model.trace` gives. */
export interface Trace {
  tokens: TracedToken[];
  /** What the model expects after the last token. */
  next: Candidate[];
  /** Whether the text had more than `maxTokens`. */
  truncated: boolean;
  layers: number;
  heads: number;
  /** Element `i * tokens.length + j` is the share of token i's attention that goes to token j. */
  attention(layer: number, head: number): Float32Array;
}

/**
 * Each setting is the flag of `weft train` with the same name. One that is left out comes from the
 * preset's recipe, or from the defaults for fine-tuning `model`.
 */
export interface TrainOptions {
  /** Text, or files of text or JSON Lines. */
  data: string | File | Iterable<File>;
  /** That of files without a byte order mark, such as "WINDOWS-1252". Default: UTF-8. */
  encoding?: string;
  /** The shape and recipe of a fresh model with a token per character. Default: "char-small". */
  preset?: "char-small" | "char";
  layers?: number;
  heads?: number;
  width?: number;
  /** A model to fine-tune instead of a fresh one. It stays as it is; the run has its own copy. */
  model?: Model;
  /** The rank of a LoRA, which is trained in place of the weights of `model`. */
  lora?: number;
  loraAlpha?: number;
  /** Tokens whose rows a LoRA trains too. Default: the special ones that the data teaches. */
  loraTokens?: number[];
  context?: number;
  valFraction?: number;
  steps?: number;
  epochs?: number;
  batch?: number;
  microBatch?: number;
  lr?: number;
  minLr?: number;
  schedule?: "cosine" | "constant" | "wsd";
  warmup?: number;
  weightDecay?: number;
  clip?: number;
  dropout?: number;
  seed?: number;
  /** In steps; 0 evaluates only at the end. */
  evalEvery?: number;
  /** In steps; 0 never samples. */
  sampleEvery?: number;
  /** Gets a sentence for each thing that the user should know, such as the run's outline. */
  onNotice?: (notice: string) => void;
  /** Aborts the reading of the data, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** Steps come once each and in order. An evaluation or a sample follows its step. */
export type TrainEvent =
  | { type: "step"; step: number; loss: number }
  | { type: "evaluation"; step: number; loss: number }
  | { type: "sample"; step: number; text: string };

/** Where a run stands. */
export interface TrainStatus {
  /** The last that has ended. */
  step: number;
  /** The run's length. */
  steps: number;
  tokensPerSecond: number;
  /** An estimate. */
  secondsLeft: number;
  /** Whether the run has reached its end. */
  done: boolean;
}
