// Keyboard shortcuts, and their list in the help dialog.

import { openCreateDialog } from "./create-dialog.js";
import { byId, html } from "./dom.js";
import { dismissNotification, runNotificationAction } from "./notifications.js";
import { state, updateState } from "./state.js";
import { fitGraph, zoomIn, zoomOut } from "./viewport.js";

const DIRECTIONS = {
  ArrowLeft: [-1, 0],
  h: [-1, 0],
  ArrowRight: [1, 0],
  l: [1, 0],
  ArrowUp: [0, -1],
  k: [0, -1],
  ArrowDown: [0, 1],
  j: [0, 1],
};
const onlyInGraph = (action) => () => state.view === "graph" && action();

const SHORTCUTS = [
  ["g", "Show the graph", () => updateState({ view: "graph" })],
  ["b", "Show the board", () => updateState({ view: "board" })],
  ["/", "Filter", () => byId("filter").select()],
  ["Arrows", "Select a neighbor; also h, j, k and l"],
  ["Shift+Arrows", "Pan the graph, or move a card to the next column"],
  ["n", "Create a bead", openCreateDialog],
  ["s", "Change the selected bead's status", openStatusPicker],
  ["d", "Make the selected bead wait for another", () => byId("blocker")?.focus()],
  ["o", "Draw only the selected bead's graph, or all again", toggleFocus],
  ["c", "Show or hide closed work in the graph", onlyInGraph(() => updateState({ closed: !state.closed }))],
  ["f", "Fit the graph", onlyInGraph(fitGraph)],
  ["+", "Zoom in", onlyInGraph(zoomIn)],
  ["-", "Zoom out", onlyInGraph(zoomOut)],
  ["y", "Run a notification's action", runNotificationAction],
  ["t", "Light or dark", () => byId("theme").click()],
  ["?", "This help", () => byId("help").click()],
  [
    "Escape",
    "Leave a field, dismiss a notification or close the pane",
    () => dismissNotification() || updateState({ selected: null }),
  ],
];

/** Open the picker, because on a closed <select> each arrow key would save an intermediate status. */
function openStatusPicker() {
  byId("status")?.focus();
  byId("status")?.showPicker?.();
}

function toggleFocus() {
  updateState({ view: "graph", focus: state.selected === state.focus ? null : state.selected });
}

export function listenToKeys(getCurrentView) {
  byId("keys").append(
    ...SHORTCUTS.flatMap(([key, description]) => [html("dt", {}, html("kbd", {}, key)), html("dd", {}, description)]),
  );
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const direction = DIRECTIONS[key] ?? DIRECTIONS[key.toLowerCase()];
    const action = SHORTCUTS.find(([name]) => name === (key === "=" ? "+" : key))?.[2];
    // A dialog that has just closed may still have the focus.
    if (target.matches("input:not([type=checkbox]), select") && !target.closest("dialog")) {
      if (key !== "Escape" && !(key === "Enter" && target.id === "filter")) return;
      target.blur();
    } else if (direction) getCurrentView()[event.shiftKey ? "handleShiftArrow" : "moveSelection"](...direction);
    else if (action) action();
    else return;
    event.preventDefault();
  });
}
