// What keeps failing, and the counters of the process that answers.

import { get } from "./api.js";
import { h } from "./dom.js";
import { age, cut, number, plural, visibleLines } from "./format.js";
import { empty, end, figures, link, name, panel, quiet, status, table, title } from "./parts.js";
import { region } from "./refresh.js";

const MENDED_AT = { stuck: link("stuck"), consumer: link("consumers") };

export function healthView(_, signal) {
  return [title("Health"), region(signal, () => get("health", {}, signal), draw)];
}

/** All that makes a root unhealthy, in one form. */
export function troublesOf(health) {
  const loads = (each) => ({
    kind: "loads",
    subject: each.path,
    error: `${each.error_type}, in ${plural(each.partitions, "live partition")}`,
    since: each.since,
    href: link("state", { state: each.path, status: "faulted" }),
  });
  return [
    !health.storage_ok && {
      kind: "storage",
      subject: "does not answer",
      error: health.storage_error,
    },
    !health.writer_ok && {
      kind: "writer",
      subject: "may not write",
      error: "Another writer holds the claim.",
    },
    ...health.failing_loads.map(loads),
    ...health.problems.map((problem) => ({ ...problem, href: MENDED_AT[problem.kind] })),
  ].filter(Boolean);
}

/** With `most`, only so many, and a line for each. */
export function troublesPanel(health, most) {
  const troubles = troublesOf(health);
  if (!troubles.length) return null;
  const style = most ? "line.whole" : "whole";
  const subject = ({ href, subject: text }) => h(href ? "a" : "span", { href }, name(text));
  const brief = (error) =>
    name(
      cut(error, 400)
        .replace(/ \([0-9a-f]{59}\)/, "")
        .replace(/\s+/g, " "),
    );
  const said = ({ error }) =>
    error && (most ? brief(error) : h("span.fault.name", visibleLines(error)));
  const columns = [
    ["Kind", "", 116, (each) => status(each.kind, "bad")],
    ["Subject", most ? "line" : "", "26%", subject],
    ["Since", "", 104, (each) => age(each.since)],
    ["Error", style, "auto", said],
  ];
  const all =
    most && end(h("a", { href: link("health") }, troubles.length > most ? "Show all" : "Details"));
  const top = h("div.bar.top", h("h2", plural(troubles.length, "problem")), all);
  return h("section.panel.alarm", top, table(columns, troubles.slice(0, most)));
}

function draw(health) {
  const troubles =
    troublesPanel(health) ?? panel(null, empty(status("Nothing is failing.", "good")));
  if (!health.statistics) {
    return [
      troubles,
      quiet(
        "This is from storage alone. Only a running root knows of failing loads, timers and indexes.",
      ),
    ];
  }
  const label = (key) => key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");
  const counters = figures(
    ...Object.entries(health.statistics).map(([key, n]) => [label(key), number(n)]),
  );
  counters.classList.add("even");
  return [troubles, panel("The process that answered", counters)];
}
