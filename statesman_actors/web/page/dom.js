// Building elements. Strings become text nodes, so nothing that is stored is ever read as markup.

const flat = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("a.count.bad", {href}, "text", element)`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of flat(children)) element.append(child);
  return element;
}

const FOCUSABLE = "a, button, summary, [tabindex]";
const identity = (element) =>
  element.dataset.key ?? element.getAttribute("href") ?? element.textContent;

/** Replace the children. The focus, and which details are open, stay as they were. */
export function fill(parent, ...children) {
  const active = document.activeElement;
  const focused = active !== parent && parent.contains(active) ? identity(active) : null;
  const open = new Set([...parent.querySelectorAll("details[open]")].map(identity));
  parent.replaceChildren(...flat(children));
  for (const details of parent.querySelectorAll("details")) {
    if (open.has(identity(details))) details.open = true;
  }
  if (focused === null) return;
  const same = [...parent.querySelectorAll(FOCUSABLE)].find((each) => identity(each) === focused);
  (same ?? document.querySelector("main")).focus({ preventScroll: true });
}
