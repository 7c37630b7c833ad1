// Stored JSON stays text from the server to the screen. `JSON.parse` would round its numbers and
// reorder its keys.

import { fill, h } from "./dom.js";
import { bytes, visible } from "./format.js";

const STORED = new Set(['"value"', '"before"', '"after"', '"metadata"']);
const COLOURED = 20_000; // characters
const DEPTH = { "{": 1, "[": 1, "}": -1, "]": -1 };

function tokenEnd(text, start) {
  let end = start + 1;
  if (text[start] === '"') {
    while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    return end + 1;
  }
  if ("{}[],: ".includes(text[start])) return end;
  while (end < text.length && !"}],: ".includes(text[end])) end++;
  return end;
}

function valueEnd(text, at) {
  let depth = 0;
  do {
    depth += DEPTH[text[at]] ?? 0;
    at = tokenEnd(text, at);
  } while (depth > 0 && at < text.length);
  return at;
}

/** Like `JSON.parse`, but each field that holds stored JSON becomes a string of that JSON. */
export function parseKeepingValues(text) {
  const pieces = [];
  let copied = 0;
  for (let at = 0; at < text.length;) {
    const end = tokenEnd(text, at);
    if (text[end] === ":" && STORED.has(text.slice(at, end))) {
      at = valueEnd(text, end + 1);
      pieces.push(text.slice(copied, end + 1), JSON.stringify(text.slice(end + 1, at)));
      copied = at;
    } else at = end;
  }
  return JSON.parse(pieces.join("") + text.slice(copied));
}

/** The JSON text of each member of an object, by its key. Empty if the text is no JSON. */
export function membersOf(json) {
  const members = new Map();
  try {
    JSON.parse(json);
  } catch {
    return members;
  }
  const text = json.replace(/("(?:[^"\\]|\\.)*")|\s+/g, "$1");
  for (let at = 1; text[0] === "{" && text[at] === '"';) {
    const colon = tokenEnd(text, at);
    const end = valueEnd(text, colon + 1);
    members.set(JSON.parse(text.slice(at, colon)), text.slice(colon + 1, end));
    at = end + 1;
  }
  return members;
}

function* indented(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(depth)}`;
  for (let at = 0, end; at < text.length; at = end) {
    end = tokenEnd(text, at);
    const token = text.slice(at, end);
    const step = DEPTH[text[at]] ?? 0;
    depth += step;
    if (step > 0) yield DEPTH[text[end]] < 0 ? token : token + line();
    else if (step < 0) yield DEPTH[text[at - 1]] > 0 ? token : line() + token;
    else if (token === ",") yield `,${line()}`;
    else if (token === ":") yield ": ";
    else if (token !== " ") {
      const kind = text[end] === ":" ? "key" : token[0] === '"' ? "string" : "literal";
      yield h(`span.${kind}`, visible(token));
    }
  }
}

/** Indented and coloured. Of a long value it shows the start, and offers the whole as a file. */
export function jsonBlock(text) {
  const block = h("pre.json", { tabindex: 0 }, [...indented(text.slice(0, COLOURED))]);
  if (text.length <= COLOURED) return block;
  const file = () => new Blob([text], { type: "application/json" });
  const save = () => {
    const href = URL.createObjectURL(file());
    h("a", { href, download: "value.json" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const note = h("span.quiet", `This is the start of ${bytes(file().size)}.`);
  return h(
    "div.stack",
    block,
    h("div.bar", note, h("button", { onclick: save }, "Save all of it")),
  );
}

/** The same, built only if it is opened. */
export function foldedJson(key, title, text) {
  const body = h("div.body");
  const ontoggle = () => body.firstChild || fill(body, jsonBlock(text));
  return h(
    "details",
    { "data-key": key, ontoggle },
    h("summary", { "data-key": key }, title),
    body,
  );
}
