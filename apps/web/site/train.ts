import { Curve } from "./curve.js";
import { button, element, find, input, onSubmit, part } from "./dom.js";
import { acceptFiles } from "./drop.js";
import { bytes, count, duration } from "./format.js";
import { attempt } from "./problems.js";
import { RecipeForm } from "./recipe.js";
import type { Shelf } from "./shelf.js";
import { type TrainEvent, type Training, type Weft, zip } from "./weft/index.js";

const STATES = {
  idle: "",
  preparing: "Reading the text…",
  compiling: "Compiling the first step…",
  running: "Training",
  pausing: "Pausing…",
  paused: "Paused",
  finished: "Finished",
  failed: "Stopped by an error",
};
type State = keyof typeof STATES;

const FIGURES = ["step", "loss", "validation", "speed", "time"] as const;
const FOLDER = "weft-model";

/** One run at a time: its text, its curve and samples, and what becomes of its model. */
export class TrainView {
  readonly #curve = new Curve(find("curve", SVGSVGElement));
  #files: File[] = [];
  #training: Training | undefined;
  #pause = new AbortController();
  #state: State = "idle";
  /** Whether leaving would lose steps that were not downloaded. */
  #unsaved = false;

  constructor(weft: Weft, shelf: Shelf) {
    const recipe = new RecipeForm(shelf, weft.device.software);
    const onClick = (id: string, work: (training: Training) => Promise<void>) =>
      button(id).addEventListener("click", () => {
        const training = this.#training;
        if (training) attempt(() => work(training));
      });

    acceptFiles(part("text-drop"), input("text-files"), (files) => this.#choose(files));
    onSubmit("recipe", () => attempt(() => this.#start(weft, recipe)));
    onClick("pause", (training) => this.#pauseOrResume(training));
    onClick("download", (training) => this.#download(training));
    onClick("discard", (training) => this.#discard(training));
    onClick("adopt", async (training) => {
      await shelf.load((options) => training.model(options));
      location.hash = "chat";
    });
    addEventListener("beforeunload", (event) => {
      if (this.#unsaved) event.preventDefault();
    });
  }

  #choose(files: File[]): void {
    this.#files = files;
    part("text-name").textContent = files.map((file) => file.name).join(", ");
    part("text-facts").textContent = bytes(files.reduce((sum, file) => sum + file.size, 0));
    this.#enter("idle");
  }

  #enter(state: State): void {
    this.#state = state;
    const hasRun = state !== "idle" && state !== "preparing";
    const rests = state === "paused" || state === "finished";
    part("run-state").textContent = STATES[state];
    input("text-files").disabled = state !== "idle";
    find("recipe-fields", HTMLFieldSetElement).disabled = state !== "idle";
    button("start").hidden = hasRun;
    button("start").disabled = state !== "idle" || this.#files.length === 0;
    button("pause").hidden = !hasRun || state === "finished" || state === "failed";
    button("pause").textContent = state === "paused" ? "Resume" : "Pause";
    button("download").hidden = button("adopt").hidden = !rests;
    button("discard").hidden = !rests && state !== "failed";
  }

  async #start(weft: Weft, recipe: RecipeForm): Promise<void> {
    if (this.#state !== "idle" || this.#files.length === 0) return;
    const onNotice = (notice: string) => part("notices").append(`${notice}\n`);
    part("notices").replaceChildren();
    this.#enter("preparing");
    try {
      this.#training = await weft.train({ ...recipe.settings, data: this.#files, onNotice });
    } catch (error) {
      this.#enter("idle");
      throw error;
    }
    this.#curve.reset(this.#training.status.steps);
    const running = this.#run(this.#training);
    button("pause").focus();
    await running;
  }

  async #run(training: Training): Promise<void> {
    this.#pause = new AbortController();
    this.#enter(training.status.step === 0 ? "compiling" : "running");
    try {
      for await (const event of training.run({ signal: this.#pause.signal })) {
        if (this.#state === "compiling") this.#enter("running");
        this.#show(event, training);
      }
    } catch (error) {
      this.#enter("failed");
      throw error;
    }
    const hadFocus = document.activeElement === button("pause");
    this.#enter(this.#pause.signal.aborted ? "paused" : "finished");
    if (hadFocus && this.#state === "finished") button("download").focus();
  }

  async #pauseOrResume(training: Training): Promise<void> {
    if (this.#state === "paused") return this.#run(training);
    this.#pause.abort();
    this.#enter("pausing");
  }

  #show(event: TrainEvent, { status }: Training): void {
    if (event.type === "sample") {
      const label = element("span", "quiet", `Step ${event.step}`);
      part("samples").prepend(element("li", "", label, element("p", "", event.text)));
      part("samples-hint").hidden = true;
    } else if (event.type === "evaluation") {
      this.#curve.add("validation", event.step, event.loss);
      showFigure("validation", event.loss.toFixed(3));
    } else {
      this.#unsaved = true;
      this.#curve.add("training", event.step, event.loss);
      showFigure("step", `${event.step} / ${status.steps}`);
      showFigure("loss", event.loss.toFixed(3));
      showFigure("speed", count(status.tokensPerSecond));
      showFigure("time", duration(status.secondsLeft));
    }
  }

  async #download(training: Training): Promise<void> {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await zip(await training.save(), FOLDER));
    link.download = `${FOLDER}.zip`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    this.#unsaved = false;
  }

  async #discard(training: Training): Promise<void> {
    const isLoss = this.#unsaved && this.#state !== "failed";
    if (isLoss && !confirm("This model has not been downloaded. Discard it?")) return;
    this.#training = undefined;
    this.#unsaved = false;
    this.#curve.reset(training.status.steps);
    for (const figure of FIGURES) showFigure(figure, "–");
    part("samples").replaceChildren();
    part("notices").replaceChildren();
    part("samples-hint").hidden = false;
    this.#enter("idle");
    button("start").focus();
    await training.close();
  }
}

function showFigure(figure: (typeof FIGURES)[number], text: string): void {
  part(`figure-${figure}`).textContent = text;
}
