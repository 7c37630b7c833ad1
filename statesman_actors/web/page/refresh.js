// Keeping what is shown current. Each part of a view loads by itself, so a slow one holds up no other.

import { fill, h } from "./dom.js";

const EVERY = 4000; // milliseconds
const wakeups = new EventTarget();
const troubles = new Map();

export const refreshNow = () => wakeups.dispatchEvent(new Event("now"));
document.addEventListener("visibilitychange", () => document.hidden || refreshNow());

/** Say above every view that something is out of date, or with no message, that it is not. */
export function report(source, message) {
  if (message) troubles.set(source, message);
  else troubles.delete(source);
  const [first] = troubles.values();
  const text = first ? `${first} What is shown may be out of date.` : "";
  const banner = document.getElementById("trouble");
  if (banner.textContent !== text) banner.textContent = text;
}

/** Call `work` now, and again after each pause, until `signal` aborts. A slow call rests longer. */
export async function repeat(signal, work) {
  let wake, wanted;
  wakeups.addEventListener("now", () => ((wanted = true), wake?.()), { signal });
  for (let first = true; !signal.aborted; first = false) {
    const asked = first || wanted;
    const start = performance.now();
    wanted = false;
    if (asked || !document.hidden) await work(asked);
    const pause = Math.max(EVERY, 4 * (performance.now() - start));
    if (!wanted) await new Promise((resolve) => setTimeout((wake = resolve), pause));
  }
}

function isBeingRead(element) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(element, true)) return true;
  return [...element.querySelectorAll("pre, .fault, .changes")].some((each) => each.scrollTop > 0);
}

/** An element that shows `draw(await load())`. `load` may show something early through `show`. */
export function region(signal, load, draw) {
  const element = h("div.stack", h("div.panel.empty", "Loading…"));
  let shown = null;
  const show = (data) => {
    const text = JSON.stringify(data);
    if (text !== shown && !signal.aborted) fill(element, draw(data));
    shown = text;
  };
  signal.addEventListener("abort", () => report(element, null));
  repeat(signal, async (asked) => {
    try {
      const data = await load(shown === null ? show : () => {});
      if (asked || !isBeingRead(element)) show(data);
      report(element, null);
    } catch (error) {
      if (signal.aborted) return;
      if (shown !== null) report(element, error.message);
      else fill(element, h("div.panel.alarm.empty", { role: "alert" }, error.message));
    }
  });
  return element;
}
