// Numbers, times and stored text as people read them.

import { h } from "./dom.js";

let skew = 0;

/** Ages go by the root's clock, whatever this machine's says. */
export function setClock(now) {
  skew = Date.parse(now) - Date.now();
}

export const number = (n) => n.toLocaleString("en-US");
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(n, 1)) / 3));
  return `${(n / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size || seconds === size) ?? [1, "s"];
  return `${seconds > 0 && seconds < 1 ? seconds.toFixed(2) : number(Math.round(seconds / size))} ${unit}`;
}

function relative(moment) {
  const ago = (Date.now() + skew - Date.parse(moment)) / 1000;
  if (Math.abs(ago) < 1) return "now";
  return ago > 0 ? `${duration(ago)} ago` : `in ${duration(-ago)}`;
}

export const exact = (moment) => `${moment.slice(0, 19).replace("T", " ")} UTC`;
export const age = (moment) =>
  moment && h("time.age", { datetime: moment, title: moment }, relative(moment));

export function updateAges() {
  for (const time of document.querySelectorAll("time.age")) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}

const escaped = (character) =>
  character
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");

/** Characters that would be invisible, or would reorder their neighbours, are spelled out. */
export const visible = (text) => text.replace(/(?!\u200d)[\p{Cc}\p{Cf}\u2028\u2029]/gu, escaped);
export const visibleLines = (text) => text.split("\n").map(visible).join("\n");
export const cut = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
