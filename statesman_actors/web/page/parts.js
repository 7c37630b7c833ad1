// The pieces that several views share.

import { query, seesValues } from "./api.js";
import { h } from "./dom.js";
import { bytes, cut, visible, visibleLines } from "./format.js";

export const STATUSES = ["ready", "stale", "invalidated", "cleared", "faulted"];

export const link = (view, parameters) => `#/${view}${query(parameters)}`;
export const name = (text) => h("span.name", visible(text));
export const status = (text, tone = text) => h(`span.status.${tone}`, text);
export const quiet = (...text) => h("span.quiet", text);
export const empty = (...text) => h("div.empty", text);
export const tags = (...texts) => texts.filter(Boolean).map((text) => h("span.tag", text));
export const title = (heading, ...rest) => h("div.bar.title", h("h1", heading), rest);
export const end = (...children) => h("div.bar.end", children);

export const stateLink = (state) => h("a", { href: link("state", { state }) }, name(state));

export function partitionLink(state, partition, text = partition ?? state) {
  const href = link("partition", { state, partition });
  return h("a", { href, title: visible(text) }, name(cut(text, 160)));
}

/** A state, and its partition if it has any. */
export const place = (state, partition) =>
  partition == null
    ? partitionLink(state, null)
    : [quiet(name(state), " › "), partitionLink(state, partition)];

export function fault(error) {
  if (!error) return null;
  const message = error.message && `: ${visibleLines(error.message)}`;
  return h("span.fault.name", h("b", visible(error.type)), message);
}

/** What a row says of its record: its fault, or how its value starts. */
export function preview(row) {
  if (row.error)
    return fault({ ...row.error, message: cut(row.error.message ?? "", 300).replace(/\s+/g, " ") });
  if (!row.has_value) return null;
  if (row.bytes === null) return quiet("sensitive");
  return row.preview !== null && seesValues() ? name(row.preview) : quiet(bytes(row.bytes));
}

export const panel = (heading, ...children) =>
  h("section.panel", heading && h("div.bar.top", h("h2", heading)), children);

const pairs = (entries) =>
  entries
    .filter((entry) => entry && (entry[1] || entry[1] === 0))
    .map(([label, value]) => h("div", h("dt", label), h("dd", value)));

export const figures = (...entries) => h("dl.figures", pairs(entries));
export const facts = (...entries) => h("dl.facts", pairs(entries));

/**
 * A column is `[heading, style, width, cell]`. On a narrow screen a row becomes a card: there a
 * `whole` cell takes a line, and a `number` says its heading.
 */
export function table(columns, rows) {
  const used = columns.filter(Boolean);
  const headings = used.map(([heading, style, width]) => {
    const cell = h(`th.${style}`, { scope: "col" }, heading);
    cell.style.width = typeof width === "number" ? `${width}px` : width;
    return cell;
  });
  const cell = (row, [heading, style, , content]) => {
    const label = style === "number" && heading.toLowerCase();
    return h(`td.${style}`, { "data-label": label }, content(row));
  };
  const body = rows.map((row) =>
    h(
      "tr",
      used.map((column) => cell(row, column)),
    ),
  );
  return h("table", h("thead", h("tr", headings)), h("tbody", body));
}

/** Links to the first page and the next, each `[text, href]` or nothing. */
export function pager(note, first, next) {
  const button = (given, rel) =>
    given && h("a.button", { href: given[1], rel, "data-key": rel }, given[0]);
  return h("div.bar.foot", quiet(note), end(button(first, "first"), button(next, "next")));
}
