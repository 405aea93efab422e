import { find, input, part } from "./dom.js";
import type { Shelf } from "./shelf.js";
import type { TrainOptions } from "./weft/index.js";

type Settings = Omit<TrainOptions, "data">;

interface Recipe {
  about: string;
  fields: { steps: number; batch: number; context: number; rate: number };
  shape: Settings;
}

const RECIPES = {
  tiny: {
    about: "2 layers of width 32. It learns to spell, on any device.",
    fields: { steps: 500, batch: 8, context: 32, rate: 0.005 },
    shape: { preset: "char-small", layers: 2, heads: 2, width: 32 },
  },
  small: {
    about: "4 layers of width 128. It learns words, and the look of your text.",
    fields: { steps: 2000, batch: 12, context: 64, rate: 0.001 },
    shape: { preset: "char-small" },
  },
  large: {
    about: "6 layers of width 384. It learns sentences, from a megabyte of text and a strong GPU.",
    fields: { steps: 2500, batch: 64, context: 256, rate: 0.001 },
    shape: { preset: "char" },
  },
  lora: {
    about: "A small adapter learns the style of your text. The model itself stays as it is.",
    fields: { steps: 100, batch: 2, context: 128, rate: 0.0005 },
    shape: {},
  },
} satisfies Record<string, Recipe>;

/** The form that says what to train, and how. */
export class RecipeForm {
  readonly #learner = find("learner", HTMLSelectElement);
  readonly #shelf: Shelf;

  constructor(shelf: Shelf, slowDevice: boolean) {
    this.#shelf = shelf;
    if (slowDevice) this.#learner.value = "tiny";
    this.#learner.addEventListener("change", () => this.#fill());
    shelf.watch((model) => {
      find("learner-lora", HTMLOptionElement).disabled = !model;
    });
    this.#fill();
  }

  get #recipe(): Recipe {
    return RECIPES[this.#learner.value as keyof typeof RECIPES];
  }

  get settings(): Settings {
    const steps = input("steps").valueAsNumber;
    const lora = { model: this.#shelf.model, lora: input("rank").valueAsNumber };
    return {
      ...(this.#learner.value === "lora" ? lora : this.#recipe.shape),
      steps,
      batch: input("batch").valueAsNumber,
      context: input("context").valueAsNumber,
      lr: input("rate").valueAsNumber,
      warmup: Math.ceil(steps / 20),
      evalEvery: Math.max(Math.round(steps / 10), 10),
      sampleEvery: Math.max(Math.round(steps / 10), 10),
    };
  }

  #fill(): void {
    for (const [id, value] of Object.entries(this.#recipe.fields)) input(id).valueAsNumber = value;
    part("learner-about").textContent = this.#recipe.about;
    part("rank-field").hidden = this.#learner.value !== "lora";
  }
}
