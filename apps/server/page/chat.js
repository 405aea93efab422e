// The server's chat page. It is a client of /v1/chat/completions like any other.

/** @typedef {{ role: string, content: string, reasoning_content?: string }} Message */
/**
 * @typedef {object} Chunk
 * @property {{ delta: Partial<Message>, finish_reason: string | null }[]} [choices]
 * @property {{ completion_tokens: number } | null} [usage]
 * @property {{ message: string }} [error]
 */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function find(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`The page lacks #${id}.`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {string} [text]
 */
function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const transcript = find("transcript", HTMLElement);
const hint = find("hint", HTMLElement);
const problem = find("problem", HTMLElement);
const speed = find("speed", HTMLElement);
const models = find("model", HTMLSelectElement);
const message = find("message", HTMLTextAreaElement);
const chatForm = find("chat-form", HTMLFormElement);
const keyForm = find("key-form", HTMLFormElement);
const stop = find("stop", HTMLButtonElement);

/** @type {Message[]} */
let messages = [];
/** @type {AbortController | undefined} */
let replying;

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function request(path, options = {}) {
  const key = find("key", HTMLInputElement).value;
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${key}` };
  const response = await fetch(path, { ...options, headers });
  const isLocked = response.status === 401;
  keyForm.hidden = !isLocked;
  chatForm.hidden = isLocked;
  if (isLocked) throw new Error(key ? "That key is wrong." : "This server needs its API key.");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

/** @param {() => Promise<void>} work */
async function attempt(work) {
  problem.hidden = true;
  try {
    await work();
  } catch (error) {
    const isLost = error instanceof TypeError || !(error instanceof Error);
    problem.textContent = isLost ? "The server does not answer; is it running?" : error.message;
    problem.hidden = false;
  }
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<Chunk>}
 */
async function* chunksOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
    const events = (unread + part.value).split("\n\n");
    unread = events.pop() ?? "";
    for (const event of events) {
      if (event.startsWith("data: {")) yield JSON.parse(event.slice("data: ".length));
    }
  }
}

/**
 * Streams the answer to `chat` into `reply`, and shows it in `view`.
 * @param {Message[]} chat
 * @param {Required<Message>} reply
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 */
async function receive(chat, reply, view, signal) {
  const thoughts = element("details", "reasoning quiet");
  const answer = view.appendChild(element("p", "answer"));
  thoughts.append(element("summary", "", "Reasoning"));
  const system = find("system", HTMLTextAreaElement).value.trim();
  const body = JSON.stringify({
    model: models.value,
    messages: system ? [{ role: "system", content: system }, ...chat] : chat,
    stream: true,
    stream_options: { include_usage: true },
  });
  const response = await request("v1/chat/completions", { method: "POST", body, signal });
  let firstAt = 0;
  let ending = "";
  for await (const { choices, usage, error } of chunksOf(response)) {
    if (error) throw new Error(error.message);
    firstAt ||= performance.now();
    const follows = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 48;
    const { content, reasoning_content: reasoning } = choices?.[0]?.delta ?? {};
    if (reasoning && !thoughts.isConnected) view.prepend(thoughts);
    thoughts.append(reasoning ?? "");
    answer.append(content ?? "");
    reply.reasoning_content += reasoning ?? "";
    reply.content += content ?? "";
    if (follows) transcript.scrollTop = transcript.scrollHeight;
    if (choices?.[0]?.finish_reason === "length") ending = " · the context is full";
    if (!usage) continue;
    const rate = (1000 * usage.completion_tokens) / Math.max(performance.now() - firstAt, 1);
    speed.textContent = `${usage.completion_tokens} tokens · ${rate.toFixed(1)} tokens/s${ending}`;
  }
}

/** @param {AbortController | undefined} controller */
function setReplying(controller) {
  replying = controller;
  stop.hidden = !controller;
  find("send", HTMLButtonElement).hidden = Boolean(controller);
}

/** A reply that is stopped stays as it is. If none comes, the message goes back to its field. */
async function send() {
  if (replying) return;
  const chat = messages;
  const asked = { role: "user", content: message.value };
  const reply = { role: "assistant", content: "", reasoning_content: "" };
  const question = element("p", "user", asked.content);
  const view = element("div", "reply");
  const controller = new AbortController();
  hint.remove();
  transcript.append(question, view);
  transcript.scrollTop = transcript.scrollHeight;
  message.value = "";
  view.ariaBusy = "true";
  setReplying(controller);
  try {
    await receive([...chat, asked], reply, view, controller.signal);
  } catch (error) {
    if (!controller.signal.aborted) throw error;
  } finally {
    view.ariaBusy = "false";
    setReplying(undefined);
    message.focus();
    if (reply.content || reply.reasoning_content) {
      chat.push(asked, reply);
    } else {
      message.value ||= asked.content;
      question.remove();
      view.remove();
    }
  }
}

async function listModels() {
  /** @type {{ data: { id: string, task: string }[] }} */
  const { data } = await (await request("v1/models")).json();
  const names = data.filter(({ task }) => task === "generate").map(({ id }) => id);
  models.replaceChildren(...names.map((name) => new Option(name)));
  models.hidden = names.length === 0;
  chatForm.hidden = names.length === 0;
  if (names.length === 0) hint.textContent = "This server only embeds or reranks.";
  message.focus();
}

/**
 * @param {HTMLFormElement} form
 * @param {() => Promise<void>} work
 */
function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(work);
  });
}

onSubmit(chatForm, send);
onSubmit(keyForm, listModels);
stop.addEventListener("click", () => replying?.abort());
message.addEventListener("keydown", (event) => {
  if (event.key === "Escape") replying?.abort();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  chatForm.requestSubmit();
});
find("new-chat", HTMLButtonElement).addEventListener("click", () => {
  replying?.abort();
  messages = [];
  transcript.replaceChildren(hint);
  speed.textContent = "";
});
attempt(listModels);
