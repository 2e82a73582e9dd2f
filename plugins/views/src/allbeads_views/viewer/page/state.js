// The UI state. It survives a page reload, and other modules subscribe to it.

import "./api.js"; // must run first, because a new token clears the saved state

const saved = JSON.parse(sessionStorage.getItem("ui-state") ?? "{}");
export const state = { view: "graph", filter: "", closed: false, focus: undefined, selected: null, ...saved };

/** The server's rigs, statuses and context colors. */
export const metadata = { rigs: [], context_colors: {} };

const listeners = [];

export function subscribeToState(names, listener) {
  listeners.push({ names, listener });
}

export function updateState(changes) {
  const changed = Object.keys(changes).filter((name) => state[name] !== changes[name]);
  Object.assign(state, changes);
  sessionStorage.setItem("ui-state", JSON.stringify(state));
  for (const { names, listener } of listeners) if (names.some((name) => changed.includes(name))) listener();
}
