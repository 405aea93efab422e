// What src/text/unicode_browser.cpp calls.

import type { Functions, Memory } from "./host.js";

/** Where JavaScript's classes mean something else than those of Hugging Face's engine. */
const ESCAPES: Record<string, string> = {
  s: String.raw`\p{White_Space}`,
  S: String.raw`\P{White_Space}`,
  d: String.raw`\p{Nd}`,
  D: String.raw`\P{Nd}`,
};
const WORD = String.raw`\p{L}\p{N}\p{Mn}\p{Pc}`;
const OUTSIDE_CLASSES: Record<string, string> = {
  "\\w": `[${WORD}]`,
  "\\W": `[^${WORD}]`,
  "\\b": `(?:(?<=[${WORD}])(?![${WORD}])|(?<![${WORD}])(?=[${WORD}]))`,
  ".": String.raw`[^\n]`,
  "^": String.raw`(?<![^\n])`,
  $: String.raw`(?![^\n])`,
};
/** The letters beyond ASCII that fold to one within it. */
const FOLDS: Record<string, string> = { s: "\u017F", k: "\u212A" };
/** Those of `unicode::Category` after the first. */
const CATEGORIES = [/[\p{Cc}\p{Cf}\p{Co}]/u, /\p{Mn}/u, /\p{P}/u];
const ITEM = /\\[pPx]\{[^}]*\}|\\.|\(\?i:|\[\^?|./gsu;

/** A script needs its prefix, and Unicode mode refuses needless escapes. */
function translateEscape(item: string): string {
  const [, letter = "", name] = /^\\(.)(?:\{(.*)\})?$/su.exec(item) ?? [];
  if (name !== undefined && letter === "x") return `\\u{${name}}`;
  if (name !== undefined) return compile(item) ? item : `\\${letter}{Script=${name}}`;
  if (/[a-z\d]/i.test(letter)) return ESCAPES[letter] ?? item;
  return `\\u{${letter.codePointAt(0)?.toString(16)}}`;
}

/** A tokenizer's pattern in JavaScript's dialect. Few browsers know `(?i:`, so it is spelt out. */
export function translate(pattern: string): string {
  let result = "";
  let inClass = false;
  const caseless = [false]; // For each open group.
  for (const [item] of pattern.matchAll(ITEM)) {
    if (inClass) {
      inClass = item !== "]";
      if (item === String.raw`\w`) result += WORD;
      else result += item.startsWith("\\") ? translateEscape(item) : item;
    } else if (caseless.at(-1) && /^[a-z]$/i.test(item)) {
      const lower = item.toLowerCase();
      result += `[${lower}${item.toUpperCase()}${FOLDS[lower] ?? ""}]`;
    } else if (item === "(?i:") {
      caseless.push(true);
      result += "(?:";
    } else {
      if (item === "(") caseless.push(caseless.at(-1) ?? false);
      if (item === ")") caseless.pop();
      inClass = item.startsWith("[");
      if (inClass && caseless.at(-1)) return pattern; // Left to a browser that knows `(?i:`.
      result += OUTSIDE_CLASSES[item] ?? (item.startsWith("\\") ? translateEscape(item) : item);
    }
  }
  return result;
}

function compile(source: string): RegExp | undefined {
  try {
    return new RegExp(source, "gu");
  } catch {
    return undefined;
  }
}

function utf8Size(text: string, start: number, end: number): number {
  let size = 0;
  for (let i = start; i < end; i += 1) {
    const unit = text.charCodeAt(i);
    const isSurrogate = unit >= 0xd800 && unit < 0xe000; // Each is half of four bytes.
    size += unit < 0x80 ? 1 : unit < 0x800 || isSurrogate ? 2 : 3;
  }
  return size;
}

/** The sizes in UTF-8 of the matches and of what lies between them. */
function split(pattern: RegExp, text: string): Uint32Array {
  const sizes: number[] = [];
  let done = 0;
  const cutAt = (end: number) => {
    if (end > done) sizes.push(utf8Size(text, done, end));
    done = end;
  };
  for (const match of text.matchAll(pattern)) {
    if (match[0] === "") continue;
    cutAt(match.index);
    cutAt(match.index + match[0].length);
  }
  cutAt(text.length);
  return Uint32Array.from(sizes);
}

/** A character whose other case takes several, as "ß" does, stays. */
function changeCase(code: number, change: (text: string) => string): number {
  const [only, more] = change(String.fromCodePoint(code));
  return more === undefined ? (only?.codePointAt(0) ?? code) : code;
}

export function unicodeFunctions(memory: Memory): Functions {
  const patterns: RegExp[] = [];
  return {
    compilePattern: (address, size) => {
      const pattern = compile(translate(memory.text(address, size)));
      if (!pattern) return 0;
      return (
        patterns.findIndex(({ source }) => source === pattern.source) + 1 || patterns.push(pattern)
      );
    },
    splitText: (handle, address, size) =>
      split(patterns[handle - 1] as RegExp, memory.text(address, size)),
    compose: (address, size) => memory.text(address, size).normalize("NFC"),
    decompose: (code) => String.fromCodePoint(code).normalize("NFD"),
    category: (code) => CATEGORIES.findIndex((own) => own.test(String.fromCodePoint(code))) + 1,
    upper: (code) => changeCase(code, (text) => text.toUpperCase()),
    lower: (code) => changeCase(code, (text) => text.toLowerCase()),
    isVisible: (code) => !/[\p{C}\p{Z}]/u.test(String.fromCodePoint(code)),
  };
}
