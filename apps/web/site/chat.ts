import { button, element, find, input, onSubmit, part, submitOnEnter } from "./dom.js";
import { attempt } from "./problems.js";
import type { Shelf } from "./shelf.js";
import type { Chat, GenerateOptions, Model, Piece } from "./weft/index.js";

const SLIDERS = ["temperature", "top-p", "repeat-penalty"];

/** A conversation, or for a model without a chat template, texts that it continues. */
export class ChatView {
  readonly #transcript = part("transcript");
  readonly #message = find("message", HTMLTextAreaElement);
  #model: Model | undefined;
  #chat: Promise<Chat> | undefined;
  #replying: AbortController | undefined;

  constructor(shelf: Shelf) {
    onSubmit("chat-form", () => attempt(() => this.#send()));
    onSubmit("sampling", () => {});
    submitOnEnter(this.#message, button("send"));
    button("stop").addEventListener("click", () => this.#replying?.abort());
    this.#message.addEventListener("keydown", ({ key }) => {
      if (key === "Escape") this.#replying?.abort();
    });
    button("new-chat").addEventListener("click", () => this.#reset());
    part("sampling").addEventListener("input", showSliders);
    shelf.watch((model) => this.#use(model));
  }

  #use(model: Model | undefined): void {
    this.#model = model;
    const canChat = model?.info.canChat ?? true;
    if (model) {
      const { temperature, topP, topK, repeatPenalty } = model.info.sampling;
      input("temperature").valueAsNumber = temperature;
      input("top-p").valueAsNumber = topP;
      input("top-k").valueAsNumber = topK;
      input("repeat-penalty").valueAsNumber = repeatPenalty;
    }
    showSliders();
    part("system-field").hidden = !canChat;
    this.#message.placeholder = canChat ? "Write a message" : "Begin a text";
    let hint = "Load a model above, or train one of your own.";
    if (model) hint = canChat ? "Say something." : "This model continues whatever you begin.";
    part("chat-hint").textContent = hint;
    button("send").disabled = !model;
    this.#reset();
  }

  #reset(): void {
    this.#replying?.abort();
    // A chat that failed to open has been explained already, and holds nothing.
    this.#chat?.then((chat) => chat.close()).catch(() => {});
    this.#chat = undefined;
    this.#transcript.replaceChildren();
    part("chat-hint").hidden = false;
    part("chat-speed").textContent = "";
  }

  async #send(): Promise<void> {
    const model = this.#model;
    if (!model || this.#replying || !find("sampling", HTMLFormElement).reportValidity()) return;
    const text = this.#message.value;
    const reply = element("p", "model");
    const asked = element(model.info.canChat ? "p" : "span", "", text);
    asked.className = model.info.canChat ? "user" : "prompt";
    (model.info.canChat ? this.#transcript : reply).append(asked);
    this.#transcript.append(reply);
    this.#transcript.scrollTop = this.#transcript.scrollHeight;
    part("chat-hint").hidden = true;
    this.#message.value = "";

    const replying = new AbortController();
    this.#setReplying(replying, reply);
    try {
      const options = { ...samplingOptions(), signal: replying.signal };
      const pieces = model.info.canChat
        ? (await this.#conversation(model)).send(text, options)
        : model.generate(text, options);
      for await (const piece of pieces) this.#show(piece, reply);
    } catch (error) {
      this.#message.value ||= text;
      if (reply.isConnected) throw error;
    } finally {
      this.#setReplying(undefined, reply);
    }
  }

  #conversation(model: Model): Promise<Chat> {
    const system = find("system", HTMLTextAreaElement).value.trim();
    this.#chat ??= model.chat(system ? { system } : {}).catch((error: unknown) => {
      this.#chat = undefined;
      throw error;
    });
    return this.#chat;
  }

  #setReplying(replying: AbortController | undefined, reply: HTMLElement): void {
    this.#replying = replying;
    reply.ariaBusy = String(replying !== undefined);
    const [shown, hidden] = replying ? ["stop", "send"] : ["send", "stop"];
    if (document.activeElement === button(hidden)) this.#message.focus();
    button(shown).hidden = false;
    button(hidden).hidden = true;
  }

  #show(
    { text, reasoning, tokens, tokensPerSecond, finishReason }: Piece,
    reply: HTMLElement,
  ): void {
    if (!reply.isConnected) return;
    const log = this.#transcript;
    const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 48;
    if (reasoning) {
      const thoughts =
        reply.querySelector(".quiet") ??
        reply.appendChild(Object.assign(document.createElement("div"), { className: "quiet" }));
      thoughts.append(reasoning);
    }
    reply.append(text);
    if (follows) log.scrollTop = log.scrollHeight;
    const ending = { length: " · reached its limit", cancelled: " · stopped", stop: "" };
    const speed = tokensPerSecond > 0 ? ` · ${tokensPerSecond.toFixed(1)} tokens/s` : "";
    const length = tokens === 1 ? "1 token" : `${tokens} tokens`;
    part("chat-speed").textContent = `${length}${speed}${ending[finishReason ?? "stop"]}`;
  }
}

function showSliders(): void {
  for (const id of SLIDERS) part(`${id}-value`).textContent = input(id).valueAsNumber.toFixed(2);
}

function samplingOptions(): GenerateOptions {
  return {
    temperature: input("temperature").valueAsNumber,
    topP: input("top-p").valueAsNumber,
    topK: input("top-k").valueAsNumber,
    repeatPenalty: input("repeat-penalty").valueAsNumber,
    maxTokens: input("max-tokens").valueAsNumber,
  };
}
