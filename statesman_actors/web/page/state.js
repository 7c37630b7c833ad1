// One state's partitions: by prefix, by status, or by an index.

import { action } from "./acting.js";
import { get, seesValues } from "./api.js";
import { fill, h } from "./dom.js";
import { age, duration, number, plural } from "./format.js";
import { foldedJson } from "./json.js";
import {
  STATUSES,
  empty,
  end,
  link,
  name,
  pager,
  panel,
  partitionLink,
  preview,
  quiet,
  status,
  table,
  tags,
  title,
} from "./parts.js";
import { region } from "./refresh.js";
import { indexForm } from "./where.js";

const PAGE = 100;

export function stateView({ state = "", prefix, status: wanted, where, after }, signal) {
  const filters = where ? { state, where } : { state, prefix, status: wanted };
  const [traits, byIndex, declaration] = [h("div.bar"), h("div.end"), h("div.stack")];
  const describe = (answers) => {
    const [declared, stored] = answers.map(({ states }) => states.find((s) => s.path === state));
    if (!declared || !stored) return;
    fill(traits, traitsOf(declared, stored));
    fill(declaration, panel(null, foldedJson("declared", "Declaration", JSON.stringify(declared))));
    if (seesValues() && !stored.sensitive) fill(byIndex, indexForm(declared, where));
  };
  const asked = [get("manifest", {}, signal), get("states", { counts: 0 }, signal)];
  Promise.all(asked).then(describe, () => {});
  const heading = [h("a", { href: link(""), rel: "up" }, "States"), quiet(" / "), name(state)];
  const live = h("a.button", { href: link("live", { state }) }, "Live commits");
  return [
    title(heading, traits, end(live, invalidateButton(state, filters.prefix))),
    h("div.bar", prefixForm(filters), byIndex),
    !where && statusChoices(filters, signal),
    region(
      signal,
      (early) => load(filters, after, signal, early),
      (page) => draw(filters, after, page),
    ),
    declaration,
  ];
}

function traitsOf(declared, stored) {
  const fresh = declared.freshness.fresh_for;
  return tags(
    stored.sensitive && "sensitive",
    declared.loader && "loader",
    fresh !== null && `fresh for ${duration(fresh)}`,
    declared.expire_after && `expires after ${duration(declared.expire_after)}`,
    declared.timer && "timer",
    `version ${declared.version}`,
  );
}

function prefixForm(filters) {
  const label = "Partitions that start with…";
  const input = h("input", {
    placeholder: label,
    "aria-label": label,
    size: 32,
    spellcheck: "false",
  });
  input.value = filters.prefix ?? "";
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link("state", { ...filters, where: null, prefix: input.value });
  };
  return h("form.bar", { onsubmit, role: "search" }, input, h("button", "Filter"));
}

/** The counts are of the whole state, so a prefix has none. Without them the choices still work. */
function statusChoices(filters, signal) {
  const choice = (found, each) => {
    const count = each ? found?.counts[each] : found?.partitions;
    const current = each === filters.status && "true";
    const attributes = {
      href: link("state", { ...filters, status: each }),
      "aria-current": current,
    };
    return h("a", attributes, each ?? "all", count > 0 && h(`b.${each ?? ""}`, number(count)));
  };
  const counts = async (early) => {
    early(null);
    if (filters.prefix) return null;
    return (await get("states", {}, signal)).states.find((s) => s.path === filters.state) ?? null;
  };
  return region(signal, counts, (found) =>
    h(
      "nav.choices",
      { "aria-label": "Status" },
      [undefined, ...STATUSES].map((each) => choice(found, each)),
    ),
  );
}

/** The server answers a long search with what it has, so ask on until the page is full. */
async function load(filters, after, signal, early) {
  const rows = [];
  for (;;) {
    const page = await get("partitions", { ...filters, after, limit: PAGE - rows.length }, signal);
    rows.push(...page.partitions);
    after = page.next_after;
    if (after === null || rows.length >= PAGE) return { rows, next: after, unsure: page.unsure };
    early({ rows, searching: after });
  }
}

function draw(filters, after, { rows, next, searching, unsure }) {
  const columns = [
    ["Partition", "line.whole", "26%", (row) => partitionLink(filters.state, row.partition)],
    ["Status", "", 120, (row) => status(row.status)],
    ["Revision", "number", 84, (row) => number(row.revision)],
    ["Committed", "", 110, (row) => age(row.committed_at)],
    [seesValues() ? "Value or fault" : "Size or fault", "line.whole", "auto", preview],
  ];
  const filtered = filters.prefix || filters.status || filters.where || after;
  const nothing = filtered ? "No partition matches." : "Nothing is stored in this state yet.";
  const note = [
    searching ? ["Searching, now past ", name(searching), "…"] : plural(rows.length, "partition"),
    unsure > 0 && `, and ${number(unsure)} that only the application can judge`,
  ];
  const first = after && ["First page", link("state", filters)];
  const following = next && ["Next page", link("state", { ...filters, after: next })];
  const list = rows.length ? table(columns, rows) : !searching && empty(nothing);
  return panel(
    null,
    list,
    (rows.length > 0 || searching || after || unsure > 0) && pager(note, first, following),
  );
}

function invalidateButton(state, prefix) {
  const which = prefix ? ["Every partition that starts with ", name(prefix)] : "Every partition";
  const text = [which, " of ", name(state), " stops being fresh, whatever its status or value."];
  return action(prefix ? "Invalidate prefix…" : "Invalidate all…", {
    route: "invalidate",
    ask: ["Invalidate these partitions?", h("p", text, " Their values are kept.")],
    danger: true,
    body: () => ({ state, prefix }),
    done: (answer) => `Invalidated ${plural(answer.invalidated, "partition")}.`,
  });
}
