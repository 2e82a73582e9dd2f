// The tile that represents a bead in the graph and on the board.

import { html } from "./dom.js";
import { metadata, state, updateState } from "./state.js";

export const formatState = (name) => name.replaceAll("_", " ");
export const isResolved = (bead) => bead.state !== "unresolved" && bead.state !== "private";
export const renderState = (bead) =>
  html("span", { class: "state", "data-state": bead.state }, formatState(bead.state));
export const renderPriority = ({ priority }) =>
  priority != null && html("span", { class: "priority", "data-level": priority }, `P${priority}`);
export const renderLocation = ({ context, rig }) =>
  rig && html("span", { class: "location", "data-color": metadata.context_colors[context] }, `@${context}/${rig}`);

export function renderTile(bead, badges, ...extras) {
  const element = html(
    "div",
    { class: "tile", role: "button", tabindex: -1, "data-state": bead.state, "data-uri": isResolved(bead) && bead.uri },
    html("div", { class: "meta" }, html("span", { class: "id" }, bead.id), renderPriority(bead)),
    html("div", { class: "title", title: bead.title }, bead.title || (!isResolved(bead) && formatState(bead.state))),
    badges && html("div", { class: "meta" }, badges),
    extras,
  );
  // A screen reader clicks without pointer events.
  element.addEventListener("click", (event) => event.detail === 0 && selectTile(element));
  return element;
}

export function selectTile(element) {
  if (!element?.dataset.uri) return;
  updateState({ selected: element.dataset.uri });
  element.focus({ preventScroll: true });
}

export const findSelectedTile = (parent) => parent.querySelector('.tile[aria-current="true"]');

export function markSelected(parent) {
  findSelectedTile(parent)?.removeAttribute("aria-current");
  const element = state.selected && parent.querySelector(`.tile[data-uri="${CSS.escape(state.selected)}"]`);
  element?.setAttribute("aria-current", "true");
  return element;
}
