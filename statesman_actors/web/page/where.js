// The form that searches by an index. It writes `where` as text, so numbers keep their digits.

import { fill, h } from "./dom.js";
import { membersOf } from "./json.js";
import { link } from "./parts.js";

const LITERAL = /^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false|null|"([^"\\]|\\.)*")$/;
const RANGE = /^(.*?) ?\.\.(?!\.) ?(.*)$/;

const isText = (type) => type.split(" | ").includes("str");

function one(text, type) {
  const literal = LITERAL.test(text) && !(isText(type) && /^[-\dtf]/.test(text));
  const decimal = type.includes("Decimal") && /^[-\d]/.test(text);
  return literal && !decimal && (text !== "null" || type.includes("None"))
    ? text
    : JSON.stringify(text);
}

function condition(text, type) {
  const range = !isText(type) && !text.startsWith('"') && text.match(RANGE);
  if (!range) return one(text, type);
  const [low, high] = range.slice(1).map((end) => (end ? one(end, type) : "null"));
  return `{"low":${low},"high":${high}}`;
}

/** What to type for a condition: the opposite of `condition`. */
function typed(json, type) {
  if (json === undefined) return "";
  if (json[0] === "{") {
    const ends = membersOf(json);
    return ["low", "high"]
      .map((end) => (ends.get(end) === "null" ? "" : typed(ends.get(end), type)))
      .join("..");
  }
  const bare = json[0] === '"' && JSON.parse(json);
  return bare && condition(bare, type) === json ? bare : json;
}

export function indexForm(declared, where) {
  const indexes = declared.indexes ?? [];
  if (!indexes.length) return null;
  const given = membersOf(where ?? "{}");
  const options = indexes.map((index) => h("option", index.fields.join(", ")));
  const inputs = h("div.bar");
  const showInputs = () => {
    const { fields, types } = indexes[which.selectedIndex];
    const input = (field, i) => {
      const title = `${types[i]}${isText(types[i]) ? "" : ", or a range such as 10..20"}`;
      const value = typed(given.get(field), types[i]);
      return h("input", {
        placeholder: field,
        "aria-label": field,
        title,
        value,
        size: 14,
        required: !i,
      });
    };
    fill(inputs, fields.map(input));
  };
  const which = h("select", { "aria-label": "Index", onchange: showInputs }, options);
  const fits = (index) =>
    [...given.keys()].every((field) => index.fields.slice(0, given.size).includes(field));
  which.selectedIndex = Math.max(0, indexes.findIndex(fits));
  showInputs();
  const onsubmit = (event) => {
    event.preventDefault();
    const { fields, types } = indexes[which.selectedIndex];
    const parts = [...inputs.children].flatMap(({ value }, i) =>
      value ? [`${JSON.stringify(fields[i])}:${condition(value, types[i])}`] : [],
    );
    location.hash = link("state", { state: declared.path, where: `{${parts}}` });
  };
  return h(
    "form.bar",
    { onsubmit },
    h("span.quiet", "By index"),
    which,
    inputs,
    h("button", "Find"),
  );
}
