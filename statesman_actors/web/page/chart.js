// The rate of commits, as a bar for each second.

import { fill, h } from "./dom.js";
import { number } from "./format.js";

const SECONDS = 120;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** The first of 5, 10, 20, 50, 100 and so on that is at least `n`. */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 5)));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= Math.max(n, 5));
}

export class RateChart {
  element = h("div.chart");
  rates = []; // newest last
  #from = null;
  #waiting = [];

  constructor() {
    this.#draw();
  }

  /** Take where the log ended at a time. A long silence is spread over its seconds. */
  note(position, now) {
    if (this.#waiting) this.#waiting.push({ position, now });
    else if (this.#add(position, Date.parse(now) / 1000)) this.#draw();
  }

  /** Start with earlier samples, followed by what has been noted so far. */
  begin(samples) {
    const all = [...samples, ...this.#waiting].sort(
      (a, b) => Date.parse(a.now) - Date.parse(b.now),
    );
    this.#waiting = null;
    for (const { position, now } of all) this.#add(position, Date.parse(now) / 1000);
    this.#draw();
  }

  #add(position, time) {
    if (this.#from === null || position < this.#from.position || time < this.#from.time) {
      this.#from = { position, time, second: time };
    }
    const seconds = Math.floor(time - this.#from.second + 0.001);
    if (seconds < 1) return false;
    const rate = (position - this.#from.position) / (time - this.#from.time);
    this.rates = [...this.rates, ...Array(Math.min(seconds, SECONDS)).fill(rate)].slice(-SECONDS);
    this.#from = { position, time, second: this.#from.second + seconds };
    return true;
  }

  #draw() {
    const top = roundUp(Math.max(0, ...this.rates));
    const bar = (rate, i) => {
      const [x, height] = [SECONDS - this.rates.length + i, (100 * rate) / top];
      const label = svg("title", {}, `${number(Math.round(rate))} a second`);
      return svg("rect", { x, y: 100 - height, width: 0.8, height }, label);
    };
    const frame = { viewBox: `0 0 ${SECONDS} 100`, preserveAspectRatio: "none", role: "img" };
    const picture = svg(
      "svg",
      { ...frame, "aria-label": "Commits a second" },
      ...this.rates.map(bar),
    );
    const axis = h("div.scale", h("span", "2 min ago"), h("span", "1 min ago"), h("span", "now"));
    fill(
      this.element,
      h("div.scale", `${number(top)} a second, in the whole namespace`),
      picture,
      axis,
    );
  }
}
