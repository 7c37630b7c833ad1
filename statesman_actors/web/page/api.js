// Talking to the server. Every address is relative, so the page works under any prefix.

import { parseKeepingValues } from "./json.js";

/** What `api/session` said: the root's name, and this client's access. */
export const session = {};
export const seesValues = () => ["VALUES", "OPERATE"].includes(session.access);
export const operates = () => session.access === "OPERATE" && !session.read_only;

export function query(parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** The address of a route. `fetch` would refuse it if it kept the page's user and password. */
export const address = (route, parameters) =>
  new URL(`api/${route}${query(parameters)}`, location.origin + location.pathname);

async function request(url, options, parse = JSON.parse) {
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server does not answer.");
  }
  if (response.ok) return parse(text);
  const own = response.headers.get("Content-Type") === "application/json" && JSON.parse(text).error;
  throw new Error(own || `The server answered with status ${response.status}.`);
}

export function get(route, parameters, signal) {
  const parse = ["head", "history"].includes(route) ? parseKeepingValues : JSON.parse;
  return request(address(route, parameters), { signal }, parse);
}

export function post(route, body) {
  const headers = { "Content-Type": "application/json" };
  return request(address(route), { method: "POST", headers, body: JSON.stringify(body) });
}
