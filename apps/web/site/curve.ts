type Point = readonly [step: number, loss: number];
export type Series = "training" | "validation";

const MARGIN = { left: 36, right: 8, top: 8, bottom: 22 };

function shape(tag: string, attributes: Record<string, string | number>, text = ""): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/** Round numbers from `low` to `high`, about `wanted` of them. */
function ticks(low: number, high: number, wanted: number): number[] {
  const rough = (high - low) / wanted;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, i) =>
    Number(((first + i) * gap).toPrecision(10)),
  );
}

/** At most about `most` points, each the mean of a run of them. */
function thinned(points: Point[], most: number): Point[] {
  const run = Math.ceil(points.length / most);
  const means: Point[] = [];
  for (let first = 0; first < points.length; first += run) {
    const own = points.slice(first, first + run);
    const mean = (axis: 0 | 1) => own.reduce((sum, point) => sum + point[axis], 0) / own.length;
    means.push([mean(0), mean(1)]);
  }
  return means;
}

/** The losses of a run, drawn at most once a frame. */
export class Curve {
  readonly #svg: SVGSVGElement;
  readonly #drawing = shape("g", {});
  #points: Record<Series, Point[]> = { training: [], validation: [] };
  #steps = 1000;
  #isDue = false;

  constructor(svg: SVGSVGElement) {
    this.#svg = svg;
    svg.append(this.#drawing);
    new ResizeObserver(() => this.#drawSoon()).observe(svg);
  }

  reset(steps: number): void {
    this.#points = { training: [], validation: [] };
    this.#steps = steps;
    this.#drawSoon();
  }

  add(series: Series, step: number, loss: number): void {
    if (Number.isFinite(loss)) this.#points[series].push([step, loss]);
    this.#drawSoon();
  }

  #drawSoon(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  #draw(): void {
    const { width, height } = this.#svg.getBoundingClientRect();
    if (width === 0) return;
    const training = thinned(this.#points.training, width / 2);
    const { validation } = this.#points;
    const losses = [...training, ...validation].map(([, loss]) => loss);
    const low = losses.length > 0 ? Math.max(Math.min(...losses) - 0.1, 0) : 0;
    const high = losses.length > 0 ? Math.max(...losses) + 0.1 : 4;
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const x = (step: number) => MARGIN.left + ((right - MARGIN.left) * step) / this.#steps;
    const y = (loss: number) => bottom - ((bottom - MARGIN.top) * (loss - low)) / (high - low);
    const line = (series: Series, points: Point[]) =>
      shape("polyline", {
        class: series,
        points: points.map(([step, loss]) => `${x(step)},${y(loss)}`).join(" "),
      });

    this.#drawing.replaceChildren(
      ...ticks(low, high, 5).flatMap((loss) => [
        shape("line", { x1: MARGIN.left, x2: right, y1: y(loss), y2: y(loss) }),
        shape("text", { x: MARGIN.left - 6, y: y(loss) + 4, "text-anchor": "end" }, `${loss}`),
      ]),
      ...ticks(0, this.#steps, Math.min(width / 90, this.#steps)).map((step) => {
        const anchor = step === this.#steps ? "end" : "middle";
        return shape("text", { x: x(step), y: height - 4, "text-anchor": anchor }, `${step}`);
      }),
      line("training", training),
      line("validation", validation),
      ...validation.map(([step, loss]) =>
        shape("circle", { class: "validation", cx: x(step), cy: y(loss), r: 3 }),
      ),
    );
  }
}
