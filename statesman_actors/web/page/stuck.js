// Messages and effects that do not get done, and the buttons that mend them.

import { action } from "./acting.js";
import { get, operates } from "./api.js";
import { h } from "./dom.js";
import { age, number, plural } from "./format.js";
import {
  empty,
  fault,
  link,
  name,
  pager,
  panel,
  place,
  quiet,
  status,
  table,
  title,
} from "./parts.js";
import { region } from "./refresh.js";

export function stuckView({ after }, signal) {
  const load = () => get("stuck", { after }, signal);
  return [title("Stuck work"), region(signal, load, (page) => draw(after, page))];
}

const target = (item) => (item.path ? place(item.path, item.partition) : quiet("damaged"));

function draw(after, { stuck, next_after }) {
  if (!stuck.length && !after) return panel(null, empty("No message or effect is stuck."));
  const work = (item) => h("span", { title: item.id }, name(item.name), quiet(` ${item.kind}`));
  const columns = [
    ["Work", "whole", "14%", work],
    ["Partition", "whole", "19%", target],
    [
      "Status",
      "",
      96,
      (item) => (item.parked ? status("parked", "bad") : status("failing", "warn")),
    ],
    ["Attempts", "number", 80, (item) => number(item.attempts)],
    ["Since", "", 104, (item) => age(item.since)],
    ["Last error", "whole", "auto", (item) => fault(item.error)],
    operates() && ["", "buttons", 164, buttons],
  ];
  const next = next_after && ["Next page", link("stuck", { after: next_after })];
  const first = after && ["First page", link("stuck")];
  return panel(null, table(columns, stuck), pager(plural(stuck.length, "item"), first, next));
}

function buttons(item) {
  const common = { key: item.id, body: () => ({ id: item.id }) };
  const loss = h(
    "p",
    `The ${item.kind} `,
    name(item.name),
    " for ",
    target(item),
    " is removed for good.",
  );
  return h(
    "div.bar",
    action("Retry", {
      ...common,
      route: "retry",
      done: () => `The ${item.kind} will be tried again.`,
    }),
    action("Discard…", {
      ...common,
      route: "discard",
      danger: true,
      ask: [`Discard this ${item.kind}?`, loss],
      done: () => `The ${item.kind} was discarded.`,
    }),
  );
}
