// The graph view. The server computes the layout.

import { callApi } from "./api.js";
import { byId, formatNumber, html, reconcileChildren, svg } from "./dom.js";
import { highlightDropTarget, trackDrag } from "./drag.js";
import { addDependency, removeDependency } from "./mutations.js";
import { showNotification } from "./notifications.js";
import { state, updateState } from "./state.js";
import {
  findSelectedTile,
  formatState,
  isResolved,
  markSelected,
  renderLocation,
  renderTile,
  selectTile,
} from "./tiles.js";
import * as viewport from "./viewport.js";

const PAN_STEP = 120;
const NODE_SELECTOR = "#nodes .tile[data-uri]";
const container = byId("graph");
let fittedQuery = null;

function renderNode(node) {
  const handle = isResolved(node) && html("span", { class: "handle", title: "Drag to a bead that waits for this one" });
  const badges = [
    html("span", { class: "state" }, formatState(node.state)),
    renderLocation(node),
    node.folded > 0 && html("span", { class: "type" }, `+${formatNumber(node.folded)} closed`),
  ];
  const element = renderTile(node, isResolved(node) && badges, handle);
  Object.assign(element.style, { left: `${node.x}px`, top: `${node.y}px` });
  return element;
}

function renderLink({ start, end, type, path, is_cyclic }) {
  return svg(
    "g",
    { class: is_cyclic ? "link cyclic" : "link", "data-start": start, "data-end": end, "data-type": type },
    svg("path", { class: "line", d: path }),
    svg("path", { class: "hit-area", d: path }),
  );
}

function promptLinkRemoval({ start, end, type }) {
  const action = { label: "Remove", run: () => removeDependency(end, start) };
  showNotification([`${end} ${type === "parent-child" ? "is a child of" : "waits for"} ${start}.`], { action });
}

function startLinkDrag(blocker, downEvent) {
  const start = viewport.toSceneCoordinates(downEvent);
  trackDrag(downEvent, {
    click: () => selectTile(blocker),
    move(event) {
      byId("draft-link").setAttribute("d", `M${start} L${viewport.toSceneCoordinates(event)}`);
      highlightDropTarget(event, NODE_SELECTOR);
    },
    end(event) {
      const dependent = highlightDropTarget(event, NODE_SELECTOR)?.dataset.uri;
      highlightDropTarget(null);
      byId("draft-link").removeAttribute("d");
      if (dependent && dependent !== blocker.dataset.uri) addDependency(dependent, blocker.dataset.uri);
    },
  });
}

container.addEventListener("pointerdown", (downEvent) => {
  const [node, link] = [downEvent.target.closest(".tile"), downEvent.target.closest(".link")];
  if (downEvent.target.closest("button")) return;
  if (downEvent.target.matches(".handle")) startLinkDrag(node, downEvent);
  else if (node) viewport.startPan(downEvent, () => selectTile(node));
  else if (link) viewport.startPan(downEvent, () => promptLinkRemoval(link.dataset));
  else viewport.startPan(downEvent, () => updateState({ selected: null }));
});

const renderSummary = ({ summary, left_out }) => [summary, left_out > 0 && html("b", {}, "Filter, or focus on a bead")];

export const graph = {
  container,
  tip: "Drag from a bead's dot to the bead that waits for it.",
  async load() {
    const query = { ref: state.focus, filter: state.filter, closed: state.closed };
    return { ...(await callApi("graph", query)), queryKey: JSON.stringify(query) };
  },
  show(response) {
    container.style.setProperty("--node-width", `${response.node_width}px`);
    container.style.setProperty("--node-height", `${response.node_height}px`);
    reconcileChildren(byId("nodes"), response.nodes, renderNode);
    reconcileChildren(byId("routes"), response.links, renderLink);
    viewport.setSize(response);
    // The viewport is reset only when the query changes, never when beads do.
    if (response.nodes.length && fittedQuery !== response.queryKey) viewport.showInitialView(response.nodes);
    fittedQuery = response.nodes.length ? response.queryKey : null;
    return { count: response.nodes.length, folded: response.folded, summary: renderSummary(response) };
  },
  highlightSelection() {
    for (const { classList, dataset } of byId("routes").children) {
      classList.toggle("selected", dataset.start === state.selected || dataset.end === state.selected);
    }
    return markSelected(container);
  },
  revealSelection: () => viewport.revealElement(findSelectedTile(container)),
  moveSelection(dx, dy) {
    const current = findSelectedTile(container);
    const { left, top } = container.getBoundingClientRect();
    const corner = viewport.toSceneCoordinates({ clientX: left, clientY: top });
    function getDistance(other) {
      if (!current) return Math.hypot(other.offsetLeft - corner[0], other.offsetTop - corner[1]);
      const [offsetX, offsetY] = [other.offsetLeft - current.offsetLeft, other.offsetTop - current.offsetTop];
      const forwardOffset = offsetX * dx + offsetY * dy;
      return forwardOffset > 0 ? forwardOffset + 3 * Math.abs(offsetX * dy + offsetY * dx) : Infinity;
    }
    const ranked = [...document.querySelectorAll(NODE_SELECTOR)].map((other) => [getDistance(other), other]);
    selectTile(ranked.filter(([distance]) => distance < Infinity).sort(([first], [second]) => first - second)[0]?.[1]);
    this.revealSelection();
  },
  handleShiftArrow: (dx, dy) => viewport.panBy(-dx * PAN_STEP, -dy * PAN_STEP),
};
