import { ChatView } from "./chat.js";
import { find, part } from "./dom.js";
import { InsideView } from "./inside.js";
import { explain } from "./problems.js";
import { Shelf } from "./shelf.js";
import { TrainView } from "./train.js";
import { Weft } from "./weft/index.js";

const VIEWS = ["chat", "train", "inside"];

function showView(): void {
  const current = VIEWS.find((view) => location.hash === `#${view}`) ?? "chat";
  for (const view of VIEWS) part(`${view}-view`).hidden = view !== current;
  for (const link of document.querySelectorAll<HTMLAnchorElement>("nav a")) {
    link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  }
  // Training from nothing needs no model, and the other views are of no use without one.
  const hasModel = part("model-facts").textContent !== "";
  find("models", HTMLDetailsElement).open = !hasModel && current !== "train";
}

addEventListener("hashchange", showView);
showView();

try {
  const weft = await Weft.open();
  const { name, software } = weft.device;
  part("device").textContent = software
    ? `On a software GPU, which is slow (${name})`
    : `On ${name}`;
  const shelf = new Shelf(weft);
  new ChatView(shelf);
  new TrainView(weft, shelf);
  new InsideView(shelf);
  find("workbench", HTMLFieldSetElement).disabled = false;
} catch (error) {
  part("device").textContent = "No GPU";
  part("workbench").hidden = true;
  explain(error);
}
