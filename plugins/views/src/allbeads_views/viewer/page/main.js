// Entry point: reloads the current view whenever the UI state or the data changes.

import { callApi, coalesceCalls } from "./api.js";
import { board } from "./board.js";
import { watchChanges } from "./changes.js";
import { openCreateDialog } from "./create-dialog.js";
import { refreshDetail } from "./detail.js";
import { byId, formatCount, html, reconcileChildren, renderMessage } from "./dom.js";
import { graph } from "./graph.js";
import { listenToKeys } from "./keys.js";
import { mutationEvents } from "./mutations.js";
import { metadata, state, subscribeToState, updateState } from "./state.js";

const VIEWS = { graph, board };
const getCurrentView = () => VIEWS[state.view];
let isMetadataStale = true;

function showEmpty(heading, hint = "") {
  byId("empty").hidden = !heading;
  byId("empty").replaceChildren(html("h2", {}, renderMessage(heading)), html("p", {}, renderMessage(hint)));
}

function getEmptyMessage({ folded }) {
  if (!metadata.rigs.length) return ["No rigs yet", metadata.no_rigs_message];
  if (folded && state.filter.trim()) return ["Only closed work matches", "Turn on Closed work to see it."];
  if (state.filter.trim()) return ["Nothing matches the filter", "Change or clear it. Press `?` for the syntax."];
  if (folded) return ["All work is closed", "Press `c` to show it, or `n` to create a bead."];
  return ["No beads yet", "Press `n` to create one, or run `ab create` in a terminal."];
}

function showFooter(summary, warnings) {
  byId("summary").replaceChildren(
    ...summary
      .filter(Boolean)
      .flatMap((part) => [" · ", part])
      .slice(1),
  );
  byId("warnings").hidden = !warnings.length;
  byId("warnings").firstChild.textContent = formatCount(warnings.length, "warning");
  reconcileChildren(byId("warnings").lastChild, warnings, (warning) => html("li", {}, renderMessage(warning)));
}

async function loadMetadata() {
  isMetadataStale = false;
  try {
    Object.assign(metadata, await callApi("metadata"));
  } catch (error) {
    isMetadataStale = true;
    throw error;
  }
  byId("new").disabled = !metadata.rigs.length;
  if (state.focus === undefined) state.focus = metadata.focus;
  updateControls();
}

const refreshView = coalesceCalls(async () => {
  const view = getCurrentView();
  try {
    if (isMetadataStale) await loadMetadata();
    if (state.selected) refreshDetail();
    const response = await view.load();
    if (view !== getCurrentView()) return;
    const result = view.show(response);
    view.highlightSelection();
    showEmpty(...(result.count ? [""] : getEmptyMessage(result)));
    showFooter(result.summary, response.warnings);
  } catch (error) {
    if (!error.code) throw error;
    if (error.code !== "disconnected") showEmpty(error.message, error.hint);
  }
});

function updateControls() {
  for (const [name, view] of Object.entries(VIEWS)) {
    view.container.hidden = name !== state.view;
    byId(`show-${name}`).setAttribute("aria-pressed", name === state.view);
  }
  byId("tip").textContent = getCurrentView().tip;
  byId("closed").checked = state.closed;
  byId("closed-switch").hidden = state.view !== "graph";
  byId("focus").hidden = state.view !== "graph" || !state.focus;
  byId("focus").textContent = `× ${state.focus}`;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = localStorage.theme = theme;
}

subscribeToState(["view", "filter", "closed", "focus"], () => {
  updateControls();
  refreshView();
});
subscribeToState(["selected"], async () => {
  getCurrentView().highlightSelection();
  await refreshDetail();
  getCurrentView().revealSelection();
});
mutationEvents.addEventListener("edit", refreshView);
mutationEvents.addEventListener("create", () => refreshView().then(() => getCurrentView().revealSelection()));
board.container.addEventListener("pagechange", refreshView);

for (const view of Object.keys(VIEWS)) byId(`show-${view}`).onclick = () => updateState({ view });
for (const button of document.querySelectorAll(".dismiss")) button.onclick = () => button.closest("dialog").close();
byId("filter").value = state.filter;
byId("filter").oninput = ({ target }) => updateState({ filter: target.value });
byId("closed").onchange = ({ target }) => updateState({ closed: target.checked });
byId("focus").onclick = () => updateState({ focus: null });
byId("new").onclick = openCreateDialog;
byId("theme").onclick = switchTheme;
byId("help").onclick = () => byId("help-dialog").showModal();
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

listenToKeys(getCurrentView);
updateControls();
watchChanges((haveBeadsChanged) => {
  isMetadataStale ||= haveBeadsChanged;
  // Only the board shows agents and locks.
  if (haveBeadsChanged || getCurrentView() === board) refreshView();
});
