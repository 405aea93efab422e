// Everything that comes from a user, a file or a model enters the page as text, through these.

/** The page's element with this id, which must be of that kind. */
export function find<Kind extends Element>(id: string, kind: abstract new () => Kind): Kind {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page has no ${kind.name} #${id}.`);
  return found;
}

export const part = (id: string) => find(id, HTMLElement);
export const button = (id: string) => find(id, HTMLButtonElement);
export const input = (id: string) => find(id, HTMLInputElement);

/** A new element. Strings among `children` become text. */
export function element(tag: string, className: string, ...children: (Node | string)[]) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function onSubmit(id: string, action: () => void): void {
  find(id, HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/** Enter presses `submitter`, and Shift-Enter starts a line. */
export function submitOnEnter(area: HTMLTextAreaElement, submitter: HTMLButtonElement): void {
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submitter.click();
  });
}
