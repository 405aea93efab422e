// The page of browser.py.

import { Weft } from "./weft/index.js";

const PROMPT_TOKENS = 512;
const DECODED_TOKENS = 128;

/** Letters and digits in turn are a token each. No two prompts begin alike, so none is cached. */
function freshPrompt(tokens) {
  const pick = (from) => from[Math.floor(Math.random() * from.length)];
  return Array.from({ length: tokens }, (_, i) => pick(i % 2 ? "0123456789" : "abcdefgh")).join("");
}

/** The median of the rates that `work` gives after the warm-up. */
async function medianRate(work, { warmup, seconds }) {
  const repeat = async (duration) => {
    const rates = [];
    const end = performance.now() + 1000 * duration;
    do rates.push(await work());
    while (performance.now() < end);
    return rates.sort((a, b) => a - b);
  };
  await repeat(warmup);
  const rates = await repeat(seconds);
  return rates[Math.floor(rates.length / 2)];
}

export default async function measure({ text, ...durations }) {
  const weft = await Weft.open();
  const model = await weft.load("/model.gguf", { context: 2 * PROMPT_TOKENS, cache: false });
  const prefill = async () => {
    const prompt = freshPrompt(PROMPT_TOKENS);
    const start = performance.now();
    await Array.fromAsync(model.generate(prompt, { maxTokens: 1 }));
    return (1000 * PROMPT_TOKENS) / (performance.now() - start);
  };
  const decode = async () => {
    const pieces = model.generate(freshPrompt(1), { maxTokens: DECODED_TOKENS });
    return (await Array.fromAsync(pieces)).at(-1).tokensPerSecond;
  };
  // These compile and tune.
  const firstPrompt = PROMPT_TOKENS / (await prefill());
  await decode();
  return {
    device: weft.device,
    firstPrompt,
    prefill: await medianRate(prefill, durations),
    decode: await medianRate(decode, durations),
    logprobs: (await model.score(text)).logprobs,
  };
}
