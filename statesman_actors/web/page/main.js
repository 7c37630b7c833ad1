// Starts the page, keeps its header current, and shows the view that the URL names.

import { get, operates, seesValues, session } from "./api.js";
import { consumersView } from "./consumers.js";
import { fill } from "./dom.js";
import { plural, setClock, updateAges, visible } from "./format.js";
import { healthView, troublesOf } from "./health.js";
import { listenToKeys } from "./keys.js";
import { liveView } from "./live.js";
import { partitionView } from "./partition.js";
import { empty, panel, quiet, status } from "./parts.js";
import { repeat, report } from "./refresh.js";
import { stateView } from "./state.js";
import { statesView } from "./states.js";
import { stuckView } from "./stuck.js";

// Each is given the URL's parameters, and a signal that aborts when it is left.
const VIEWS = new Map([
  ["", ["states", statesView]],
  ["state", ["states", stateView]],
  ["partition", ["states", partitionView]],
  ["live", ["live", liveView]],
  ["stuck", ["stuck", stuckView]],
  ["consumers", ["consumers", consumersView]],
  ["health", ["health", healthView]],
]);
const MOST_COUNTED = 99;

const byId = (id) => document.getElementById(id);
let leaving = null;

function show() {
  leaving?.abort();
  leaving = new AbortController();
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)(.*)$/s);
  const parameters = Object.fromEntries(new URLSearchParams(search));
  const [tab, view] = VIEWS.get(path) ?? [null, () => panel(null, empty("There is no such view."))];
  const main = document.querySelector("main");
  main.className = "stack";
  main.replaceChildren();
  fill(main, view(parameters, leaving.signal));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  for (const each of document.querySelectorAll("header nav a")) {
    each.ariaCurrent = each.dataset.view === tab ? "page" : null;
  }
  document.title = [main.querySelector("h1")?.textContent, session.root]
    .filter(Boolean)
    .join(" · ");
}

async function updateSession() {
  const before = session.access;
  Object.assign(session, await get("session"));
  setClock(session.now);
  if (session.access === before) return;
  const namespace = session.namespace !== "default" && session.namespace;
  fill(byId("root"), visible(session.root), namespace && quiet(` in ${visible(namespace)}`));
  fill(byId("access"), operates() ? "can operate" : seesValues() ? "read-only" : "metadata only");
  show();
}

async function updateHeader() {
  await updateSession();
  const health = await get("health");
  const count = troublesOf(health).length;
  fill(
    byId("verdict"),
    count ? status(plural(count, "problem"), "bad") : status("healthy", "good"),
  );
  const failing = health.problems.filter((problem) => problem.kind === "consumer");
  fill(byId("consumers-badge"), failing.length || null);
  const any = health.problems.some((problem) => problem.kind === "stuck");
  const page = any ? await get("stuck", { limit: MOST_COUNTED }) : { stuck: [] };
  fill(byId("stuck-badge"), page.stuck.length || null, page.next_after && "+");
}

addEventListener("hashchange", () => session.access && show());
listenToKeys();
setInterval(updateAges, 1000);
repeat(new AbortController().signal, async () => {
  try {
    await updateHeader();
    report("header", null);
  } catch (error) {
    fill(byId("verdict"), status("unknown", "warn"));
    report("header", error.message);
  }
});
