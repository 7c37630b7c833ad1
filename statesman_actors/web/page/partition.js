// One partition: its head, freshness and timers, and its history with what each revision changed.

import { action } from "./acting.js";
import { get, seesValues } from "./api.js";
import { h } from "./dom.js";
import { age, cut, exact, number, plural, visible } from "./format.js";
import { foldedJson, jsonBlock } from "./json.js";
import {
  empty,
  end,
  facts,
  fault,
  link,
  name,
  pager,
  panel,
  quiet,
  status,
  title,
} from "./parts.js";
import { region } from "./refresh.js";

const LONGEST_CHANGE = 400; // characters

export function partitionView({ state = "", partition, before }, signal) {
  const where = { state, partition };
  const up = partition
    ? h("a", { href: link("state", { state }), rel: "up" }, name(state))
    : name(state);
  const top = h("a", { href: link(""), rel: !partition && "up" }, "States");
  const heading = [top, quiet(" / "), up, partition && [quiet(" / "), name(partition)]];
  const invalidate = action("Invalidate…", {
    route: "invalidate",
    ask: ["Invalidate this partition?", h("p", "It stops being fresh. Its value is kept.")],
    body: () => where,
    done: (answer) => `Invalidated ${plural(answer.invalidated, "partition")}.`,
  });
  const history = () => get("history", { ...where, before }, signal);
  return [
    title(heading, end(invalidate)),
    h(
      "div.columns",
      region(signal, () => get("head", where, signal), drawHead),
      region(signal, history, (page) => drawHistory(where, before, page)),
    ),
  ];
}

const when = (moment) => moment && [age(moment), "  ", quiet(`· ${exact(moment)}`)];

function metadata(record) {
  const entries = Object.entries(JSON.parse(record.metadata) ?? {});
  const pair = ([key, text]) =>
    h("div", quiet(name(`${cut(key, 100)} `)), name(cut(text, LONGEST_CHANGE)));
  return entries.length > 0 && entries.map(pair);
}

function drawHead(head) {
  if (!head.revision) return panel("Head", empty("Nothing is stored under this name."));
  const timer = ({ name: own, due }) => ["Timer", [own && [name(own), " "], when(due)]];
  const about = facts(
    ["Status", status(head.status)],
    ["Fault", fault(head.error)],
    [
      "Revision",
      [number(head.revision), quiet(` · ${head.operation} at position ${number(head.position)}`)],
    ],
    ["Committed", when(head.committed_at)],
    ["Fresh until", head.has_value && (when(head.fresh_until) ?? quiet("no limit"))],
    ...(head.timers ?? []).map(timer),
    ["Metadata", metadata(head)],
  );
  return [panel("Head", h("div.body", about)), panel("Value", value(head))];
}

function value(head) {
  if (!head.has_value) return empty("This revision has no value.");
  if (head.sensitive) return empty("This state is sensitive, so its values are never shown.");
  return seesValues()
    ? h("div.body", jsonBlock(head.value))
    : empty("Your access does not include values.");
}

function drawHistory(where, before, { revisions, next_before }) {
  if (!revisions.length) return panel("History", empty("There are no revisions."));
  const oldest = revisions.at(-1).revision;
  const note =
    plural(revisions.length, "revision") +
    (!next_before && oldest > 1 ? ". No earlier one is kept." : "");
  const newest = before && ["Newest", link("partition", where)];
  const older = next_before && ["Older", link("partition", { ...where, before: next_before })];
  return panel("History", revisions.map(revision), pager(note, newest, older));
}

function revision(record) {
  const shown = record.has_value && !record.sensitive && seesValues();
  const tone = { ready: "good" }[record.status] ?? record.status;
  const top = h(
    "div.bar",
    h("b", `#${number(record.revision)}`),
    status(record.operation, tone),
    quiet(`position ${number(record.position)}`),
    end(h("span", when(record.committed_at))),
  );
  const whole = shown && foldedJson(`revision ${record.revision}`, "Whole value", record.value);
  return h("div.revision", top, fault(record.error), changes(record), metadata(record), whole);
}

function changes({ changes: found, more_changes: more, operation }) {
  if (!found) return null;
  if (!found.length)
    return ["set", "updated", "refreshed"].includes(operation) && quiet("The value is unchanged.");
  const side = (tag, json) => json !== undefined && h(tag, visible(cut(json, LONGEST_CHANGE)));
  const line = ({ field, before, after }) => [
    quiet(name(cut(field, 200))),
    h("span.name", side("del.bad", before), before && after && " ", side("ins.good", after)),
  ];
  return [
    h("div.changes", found.map(line)),
    more > 0 && quiet(`and ${plural(more, "more change")}`),
  ];
}
