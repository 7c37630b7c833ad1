// The keyboard's shortcuts. Everything can also be reached with Tab.

import { dialog } from "./acting.js";
import { h } from "./dom.js";
import { facts } from "./parts.js";
import { refreshNow } from "./refresh.js";

const find = (selector) => document.querySelector(selector);

function moveBy(step) {
  const rows = [...document.querySelectorAll("main tbody tr, main .revision")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[at < 0 ? 0 : at + step];
  if (!row) return;
  const target = row.querySelector("a, summary") ?? row;
  if (target === row) row.tabIndex = -1;
  target.focus();
}

const KEYS = {
  j: ["Next row. Enter opens it.", () => moveBy(1)],
  k: ["Previous row", () => moveBy(-1)],
  n: ["Next page", () => find("main a[rel=next]")?.click()],
  u: ["Up, from a partition to its state", () => find("main a[rel=up]")?.click()],
  "/": ["Search", () => find("main input")?.select()],
  r: ["Refresh now", refreshNow],
  p: ["Pause the live commits", () => find("#pause")?.click()],
  "?": ["This list", help],
};

function help() {
  const views = [h("kbd", "1"), " to ", h("kbd", "5")];
  const rest = Object.entries(KEYS).map(([key, [meaning]]) => [h("kbd", key), meaning]);
  dialog("Keyboard", facts([views, "The views"], ...rest));
}

export function listenToKeys() {
  find("#help").addEventListener("click", help);
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || find("dialog")) return;
    if (event.target.matches("input, select")) {
      if (event.key === "Escape") find("main").focus();
      return;
    }
    const view =
      /^[1-9]$/.test(event.key) && document.querySelectorAll("header nav a")[event.key - 1];
    if (view) view.click();
    else if (Object.hasOwn(KEYS, event.key)) KEYS[event.key][1]();
    else return;
    event.preventDefault();
  });
}
