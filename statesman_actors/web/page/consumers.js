// How far each consumer is behind, what it fails on, and the buttons that mend it.

import { action } from "./acting.js";
import { get, operates } from "./api.js";
import { h } from "./dom.js";
import { age, duration, number } from "./format.js";
import { empty, fault, name, panel, place, quiet, status, table, title } from "./parts.js";
import { region } from "./refresh.js";

export function consumersView(_, signal) {
  return [title("Consumers"), region(signal, () => get("consumers", {}, signal), draw)];
}

function standing({ error, lag }) {
  if (error) return status("failing", "bad");
  return lag ? status("behind", "warn") : status("caught up", "ready");
}

const change = (on) => [`position ${number(on.position)}, `, place(on.path, on.partition)];

function lastError({ error, failing_on: on, failing_since: since }) {
  return (
    error && [
      fault(error),
      h("div", quiet("First failed ", age(since), on && [" on ", change(on)])),
    ]
  );
}

function draw({ consumers }) {
  if (!consumers.length) return panel(null, empty("This root has no consumers."));
  const label = (each) => [name(each.name), h("div.quiet", each.paths.join(", "))];
  const columns = [
    ["Consumer", "whole", "16%", label],
    ["Status", "", 112, standing],
    ["Position", "number", 104, (each) => number(each.position)],
    ["Lag", "number", 92, (each) => number(each.lag)],
    ["Oldest", "number", 80, (each) => each.lag > 0 && duration(each.seconds)],
    ["Last error", "whole", "auto", lastError],
    operates() && ["", "buttons", 168, buttons],
  ];
  return panel(null, table(columns, consumers));
}

function buttons({ name: consumer, failing_on: on }) {
  const skip = on && {
    route: "skip",
    ask: [
      "Skip this change?",
      h("p", name(consumer), " will never handle the change at ", change(on), "."),
    ],
    body: () => ({ consumer, position: on.position }),
    done: () => `Skipped the change at position ${number(on.position)}.`,
  };
  const loss =
    " stops wherever it runs, and loses its place. History that it has not handled may be pruned.";
  const forget = {
    route: "forget",
    ask: ["Forget this consumer?", h("p", name(consumer), loss)],
    body: () => ({ consumer }),
    done: () => "The consumer was forgotten.",
  };
  const common = { key: consumer, danger: true };
  return h(
    "div.bar",
    skip && action("Skip…", { ...common, ...skip }),
    action("Forget…", { ...common, ...forget }),
  );
}
