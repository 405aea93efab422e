import { attempt } from "./problems.js";

/** A dropped file, or the files directly in a dropped folder. */
async function filesOf(entry: FileSystemEntry, inFolder = false): Promise<File[]> {
  if (entry.isFile) {
    const file = entry as FileSystemFileEntry;
    return [await new Promise<File>((resolve, reject) => file.file(resolve, reject))];
  }
  if (inFolder) return [];
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const files: File[] = [];
  while (true) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) =>
      reader.readEntries(resolve, reject),
    );
    if (batch.length === 0) return files;
    for (const child of batch) {
      if (!child.name.startsWith(".")) files.push(...(await filesOf(child, true)));
    }
  }
}

/** The items of a drop must be taken before its event ends, so nothing is awaited until then. */
async function droppedFiles(transfer: DataTransfer): Promise<File[]> {
  const pending = [...transfer.items].map((item) => {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    return entry?.isDirectory ? filesOf(entry) : file ? [file] : [];
  });
  return (await Promise.all(pending)).flat();
}

/** Calls `take` with files that are dropped on `zone`, or chosen with `picker`. */
export function acceptFiles(
  zone: HTMLElement,
  picker: HTMLInputElement,
  take: (files: File[]) => Promise<void> | void,
): void {
  const offer = (files: Promise<File[]> | File[]) =>
    attempt(async () => {
      const found = await files;
      if (found.length > 0) await take(found);
    });

  picker.addEventListener("change", () => {
    offer([...(picker.files ?? [])]);
    picker.value = ""; // So that the same file can be chosen again.
  });
  zone.addEventListener("dragover", () => zone.classList.add("hovered"));
  zone.addEventListener("dragleave", () => zone.classList.remove("hovered"));
  zone.addEventListener("drop", ({ dataTransfer }) => {
    zone.classList.remove("hovered");
    if (dataTransfer && !picker.matches(":disabled")) offer(droppedFiles(dataTransfer));
  });
}

// A file that misses its zone would otherwise replace the page, and end a run with it.
for (const type of ["dragover", "drop"] as const) {
  addEventListener(type, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}
