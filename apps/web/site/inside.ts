import { button, element, find, input, onSubmit, part, submitOnEnter } from "./dom.js";
import { visible } from "./format.js";
import { attempt } from "./problems.js";
import type { Shelf } from "./shelf.js";
import type { Model, Trace } from "./weft/index.js";

/** A token of this surprisal, or of one chance in 4,096, has the full tint. */
const MOST_BITS = 12;

/** What a model makes of a text: surprisal and candidates by token, attention by layer and head. */
export class InsideView {
  readonly #tokens = part("tokens");
  readonly #layer = find("layer", HTMLSelectElement);
  readonly #head = find("head", HTMLSelectElement);
  #trace: Trace | undefined;
  #selected = 0;

  constructor(shelf: Shelf) {
    onSubmit("trace-form", () => attempt(() => this.#look(shelf)));
    submitOnEnter(find("specimen", HTMLTextAreaElement), button("look"));
    part("tint").addEventListener("change", () => this.#draw());
    for (const choice of [this.#layer, this.#head]) {
      choice.addEventListener("change", () => {
        input("by-attention").checked = true;
        this.#draw();
      });
    }
    this.#tokens.addEventListener("click", ({ target }) => {
      const index = [...this.#tokens.children].indexOf(target as Element);
      if (index >= 0) this.#select(index);
    });
    this.#tokens.addEventListener("keydown", (event) => this.#move(event));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
    shelf.watch((model) => this.#use(model));
  }

  #use(model: Model | undefined): void {
    button("look").disabled = !model;
    part("inside-hint").textContent = model
      ? "See which words surprise the model, what it expected, and where it looks."
      : "Load a model above to see how it reads a text.";
    this.#present(undefined);
  }

  async #look(shelf: Shelf): Promise<void> {
    const { model } = shelf;
    if (!model || part("trace-form").ariaBusy === "true") return;
    part("trace-form").ariaBusy = "true";
    button("look").textContent = "Reading…";
    try {
      const trace = await model.trace(find("specimen", HTMLTextAreaElement).value);
      if (model === shelf.model) this.#present(trace);
    } finally {
      part("trace-form").ariaBusy = "false";
      button("look").textContent = "Look";
    }
  }

  #present(trace: Trace | undefined): void {
    this.#trace = trace;
    part("inside-hint").hidden = trace !== undefined;
    part("trace").hidden = part("token-panel").hidden = !trace;
    if (!trace) return;
    numberOptions(this.#layer, trace.layers);
    numberOptions(this.#head, trace.heads);
    this.#tokens.replaceChildren(
      ...trace.tokens.map(({ text }, index) => {
        const token = element("span", "", text.replaceAll("\n", "↵\n") || "▫");
        return Object.assign(token, { id: `token-${index}`, role: "option" });
      }),
    );
    const surprisals = trace.tokens.map((token) => token.surprisal ?? 0);
    this.#select(surprisals.indexOf(Math.max(...surprisals)));
  }

  #move(event: KeyboardEvent): void {
    const last = this.#tokens.children.length - 1;
    const targets: Record<string, number> = {
      ArrowLeft: Math.max(this.#selected - 1, 0),
      ArrowRight: Math.min(this.#selected + 1, last),
      Home: 0,
      End: last,
    };
    const target = targets[event.key];
    if (target === undefined) return;
    event.preventDefault();
    this.#select(target);
  }

  #select(index: number): void {
    this.#selected = index;
    this.#tokens.setAttribute("aria-activedescendant", `token-${index}`);
    this.#draw();
  }

  #draw(): void {
    const trace = this.#trace;
    if (!trace) return;
    const map = trace.attention(this.#layer.selectedIndex, this.#head.selectedIndex);
    const size = trace.tokens.length;
    const attends = input("by-attention").checked;
    this.#tokens.classList.toggle("attending", attends);
    trace.tokens.forEach(({ surprisal }, index) => {
      const share = map[this.#selected * size + index] ?? 0;
      const tint = attends ? Math.sqrt(share) : Math.min((surprisal ?? 0) / MOST_BITS, 1);
      const token = part(`token-${index}`);
      token.style.setProperty("--tint", tint.toFixed(3));
      token.ariaSelected = String(index === this.#selected);
    });
    part("legend").textContent = [
      attends
        ? "The stronger the tint, the more the chosen token reads from that one, in this head."
        : "The stronger the tint, the less the model expected that token.",
      "Choose a token by clicking, or with the arrow keys.",
      trace.truncated ? `Only the first ${size} tokens are shown.` : "",
    ].join(" ");
    showCandidates(trace, this.#selected);
    drawAttention(map, size, this.#selected);
  }
}

/** Offers 1 to `count`, and keeps the choice if it is still there. */
function numberOptions(select: HTMLSelectElement, count: number): void {
  const chosen = Math.min(Math.max(select.selectedIndex, 0), count - 1);
  select.replaceChildren(...Array.from({ length: count }, (_, i) => new Option(`${i + 1}`)));
  select.selectedIndex = chosen;
}

function percent(probability: number): string {
  return probability < 0.001 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`;
}

function showCandidates(trace: Trace, index: number): void {
  const token = trace.tokens[index];
  if (!token) return;
  part("token-facts").replaceChildren(
    element("strong", "", visible(token.text)),
    token.surprisal === null
      ? " comes first, so nothing was expected."
      : ` had ${percent(2 ** -token.surprisal)}: a surprise of ${token.surprisal.toFixed(1)} bits.`,
  );
  part("candidates").replaceChildren(
    ...token.candidates.map(({ id, text, probability }) => {
      const cells = [visible(text), percent(probability)].map((cell) => element("span", "", cell));
      const row = element("li", id === token.id ? "actual" : "", ...cells);
      row.style.setProperty("--share", `${100 * probability}%`);
      return row;
    }),
  );
}

/** A pixel for each pair of tokens. The root of a share keeps the small ones visible. */
function drawAttention(map: Float32Array, size: number, selected: number): void {
  const canvas = find("attention", HTMLCanvasElement);
  canvas.width = canvas.height = size;
  const context = canvas.getContext("2d");
  if (!context) return;
  const plain = getComputedStyle(canvas).color;
  const marked = getComputedStyle(canvas).caretColor;
  for (let row = 0; row < size; row++) {
    context.fillStyle = row === selected ? marked : plain;
    for (let column = 0; column <= row; column++) {
      context.globalAlpha = Math.sqrt(map[row * size + column] ?? 0);
      context.fillRect(column, row, 1, 1);
    }
  }
}
