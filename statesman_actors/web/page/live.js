// Commits as they happen, newest first.

import { address, get, seesValues } from "./api.js";
import { RateChart } from "./chart.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import {
  empty,
  end,
  figures,
  link,
  name,
  panel,
  place,
  preview,
  quiet,
  status,
  table,
  title,
} from "./parts.js";
import { report } from "./refresh.js";

const ROWS = 100;
const RECONNECT = 3000; // milliseconds

export function liveView({ state }, signal) {
  const [chart, summary, list] = [new RateChart(), h("div"), panel(null, empty("Connecting…"))];
  let [rows, skipped, paused, changed] = [[], 0, false, true];
  const toggle = () => {
    paused = !paused;
    fill(pause, paused ? "Resume" : "Pause");
  };
  const pause = h("button", { id: "pause", onclick: toggle }, "Pause");
  const commit = (row) => {
    rows = [row, ...rows.slice(0, ROWS - 1)];
    changed = true;
  };
  const tick = ({ position, now }) => {
    chart.note(position, now);
    fill(summary, summaryOf(chart.rates, position, skipped));
    // A list that moves cannot be clicked on or gone through by keyboard.
    if (!changed || paused || list.querySelector("a:hover, a:focus")) return;
    fill(list, rows.length ? table(columns(), rows) : empty("Waiting for commits."));
    changed = false;
  };
  get("rate", {}, signal).then(
    ({ samples }) => chart.begin(samples),
    () => chart.begin([]),
  );
  follow(state, signal, { commit, tick, skipped: ({ positions }) => (skipped += positions) });
  const all = state && h("a.button", { href: link("live") }, "All states");
  const heading = ["Live commits", state && [quiet(" of "), name(state)]];
  return [title(heading, end(all, pause)), panel(null, summary, chart.element), list];
}

function summaryOf(rates, position, skipped) {
  const rate = (n) =>
    rates.length ? `${number(n < 10 ? Number(n.toFixed(1)) : Math.round(n))}/s` : "…";
  return figures(
    ["Now", rate(rates.at(-1))],
    ["Average", rate(rates.reduce((sum, each) => sum + each, 0) / rates.length)],
    ["Peak", rate(Math.max(...rates))],
    ["Position", number(position)],
    ["Too fast to list", skipped > 0 && number(skipped)],
  );
}

const columns = () => [
  ["Position", "number", 104, (row) => number(row.position)],
  [
    "Time, UTC",
    "",
    116,
    (row) => h("time.quiet", { title: row.committed_at }, row.committed_at.slice(11, 23)),
  ],
  ["Partition", "line.whole", "28%", (row) => place(row.path, row.partition)],
  ["Operation", "", 120, (row) => status(row.operation, row.status)],
  ["Revision", "number", 84, (row) => number(row.revision)],
  [seesValues() ? "Value or fault" : "Size or fault", "line.whole", "auto", preview],
];

/** The browser resumes a stream that ends. One that fails is opened again here, after a pause. */
function follow(state, signal, handlers) {
  let [stream, after] = [null, null];
  const fail = (message) => {
    stream.close();
    report(signal, message);
    setTimeout(open, RECONNECT);
  };
  const open = () => {
    if (signal.aborted) return;
    stream = new EventSource(address("tail", { state, after, recent: state ? 2000 : ROWS }));
    for (const [kind, handle] of Object.entries(handlers)) {
      stream.addEventListener(kind, (event) => {
        after = event.lastEventId || after;
        handle(JSON.parse(event.data));
      });
    }
    stream.addEventListener("open", () => report(signal, null));
    stream.addEventListener("failed", (event) => fail(JSON.parse(event.data).error));
    stream.addEventListener("error", () => {
      if (stream.readyState === EventSource.CLOSED) fail("The stream of commits was refused.");
    });
  };
  signal.addEventListener("abort", () => {
    stream.close();
    report(signal, null);
  });
  open();
}
