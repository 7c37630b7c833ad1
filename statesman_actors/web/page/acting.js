// Buttons that change things: asking first, and saying what happened.

import { operates, post } from "./api.js";
import { h } from "./dom.js";
import { end } from "./parts.js";
import { refreshNow } from "./refresh.js";

const NOTICED = 1500; // milliseconds, by which running processes have usually acted on a change
let toastTimer;

function toast(text, tone, seconds) {
  const element = document.getElementById("toast");
  element.className = tone;
  element.textContent = text;
  clearTimeout(toastTimer);
  if (seconds) toastTimer = setTimeout(() => element.replaceChildren(), seconds * 1000);
}

/** Resolves to whether the verb was chosen. Without a verb it only informs. */
export function dialog(heading, content, verb, danger) {
  const onsubmit = (event) => {
    event.preventDefault();
    element.close("yes");
  };
  const cancel = { type: "button", autofocus: danger, onclick: () => element.close() };
  const buttons = end(
    h("button", cancel, verb ? "Cancel" : "Close"),
    verb && h(`button.primary.${danger ? "danger" : ""}`, verb),
  );
  const form = h("form.stack", { onsubmit }, h("h2", heading), content, buttons);
  const element = h("dialog", { "aria-label": heading }, form);
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue === "yes");
    });
  });
}

/**
 * A button that posts `body()` to a route, for those who may. `ask` is the heading and content of a
 * question to put first, and `done(answer)` says what happened.
 */
export function action(label, { route, body, ask, done, danger = false, key = "" }) {
  if (!operates()) return null;
  let busy = false;
  const onclick = async () => {
    if (busy || (ask && !(await dialog(...ask, label.replace("…", ""), danger)))) return;
    busy = true;
    toast("Working…", "absent");
    try {
      toast(done(await post(route, body())), "good", 5);
    } catch (error) {
      toast(error.message, "bad", 15);
    }
    busy = false;
    refreshNow();
    setTimeout(refreshNow, NOTICED);
  };
  const attributes = { type: "button", "data-key": `${route} ${key}`, onclick };
  return h(`button.${danger ? "danger" : ""}`, attributes, label);
}
