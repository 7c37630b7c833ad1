// The first view: what is wrong, and every state with its counts and bytes.

import { action } from "./acting.js";
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { age, bytes, number, plural } from "./format.js";
import { troublesPanel } from "./health.js";
import {
  STATUSES,
  empty,
  end,
  figures,
  link,
  panel,
  partitionLink,
  quiet,
  stateLink,
  table,
  tags,
  title,
} from "./parts.js";
import { region } from "./refresh.js";

const MOST_TROUBLES = 4;

export function statesView(_, signal) {
  const buttons = end();
  get("manifest", {}, signal).then(
    (manifest) => fill(buttons, signalButton(manifest)),
    () => {},
  );
  const load = async (early) => {
    early(await get("states", { counts: 0 }, signal));
    return get("states", {}, signal);
  };
  const troubles = region(
    signal,
    async (early) => (early(null), { ...(await get("health", {}, signal)), statistics: null }),
    (health) => health && troublesPanel(health, MOST_TROUBLES),
  );
  return [title("States", buttons), troubles, region(signal, load, draw)];
}

const rounded = (state) => state.sensitive && state.bytes > 0;
const atMost = (size) => `≤ ${bytes(size)}`;

function draw(found) {
  const sum = (field) => found.states.reduce((total, state) => total + state[field], 0);
  const total = (field, format) => (found.counted_at ? format(sum(field)) : quiet("…"));
  const summary = figures(
    ["Partitions", total("partitions", number)],
    ["Records", total("records", number)],
    ["Values", total("bytes", found.states.some(rounded) ? atMost : bytes)],
    ["Database", found.size_bytes !== null && atMost(found.size_bytes)],
    ["Position", number(found.position)],
    ["Last commit", age(found.last_commit_at) ?? "never"],
    ["Single writer", found.writer_claim !== null && `token ${found.writer_claim}`],
  );
  const note = found.counted_at ? ["Counted ", age(found.counted_at)] : "Counting…";
  const list = found.states.length
    ? [table(COLUMNS, found.states), h("div.foot.quiet", note)]
    : empty("This root has no states.");
  return [panel(null, summary), panel(null, list)];
}

const counted = (cell) => (state) => (state.counts ? cell(state) : h("span.zero", "…"));

function statusColumn(status) {
  const cell = (state) => {
    const href = link("state", { state: state.path, status });
    const count = state.counts[status];
    return count ? h(`a.count.${status}`, { href }, number(count)) : h("span.zero", "0");
  };
  return [status[0].toUpperCase() + status.slice(1), "number", 92, counted(cell)];
}

function shares(state) {
  const parts = STATUSES.filter((status) => state.counts[status]).map((status) => {
    const part = h(`span.${status}`, { title: `${number(state.counts[status])} ${status}` });
    part.style.flexGrow = state.counts[status];
    return part;
  });
  return h("div.shares", parts);
}

function label(state) {
  const to = state.partitioned === false ? partitionLink(state.path, null) : stateLink(state.path);
  return h("div.bar", to, tags(state.sensitive && "sensitive", !state.declared && "undeclared"));
}

const COLUMNS = [
  ["State", "whole", "auto", label],
  ["By status", "whole", "13%", counted(shares)],
  ...STATUSES.map(statusColumn),
  ["Records", "number", 104, counted((state) => number(state.records))],
  ["Bytes", "number", 92, counted((state) => (rounded(state) ? atMost : bytes)(state.bytes))],
];

function signalButton(manifest) {
  const names = [...new Set(manifest.states.flatMap((state) => state.refresh.on_signals))].sort();
  if (!names.length) return null;
  const which = h(
    "select",
    names.map((each) => h("option", { value: each }, each)),
  );
  const partition = h("input", { placeholder: "every partition", spellcheck: "false" });
  const content = [
    h("p", "The states that listen for it are invalidated, and loaded again when they are wanted."),
    h("label", "Signal", which),
    h("label", "Partition", partition),
  ];
  return action("Signal…", {
    route: "signal",
    ask: ["Send a signal", content],
    body: () => ({ name: which.value, partition: partition.value || null }),
    done: (answer) => `Invalidated ${plural(answer.invalidated, "partition")}.`,
  });
}
