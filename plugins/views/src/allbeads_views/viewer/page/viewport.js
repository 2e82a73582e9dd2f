// Pan and zoom for the graph view.

import { byId } from "./dom.js";
import { trackDrag } from "./drag.js";

const MIN_SCALE = 0.02;
const MIN_INITIAL_SCALE = 0.8;
const MAX_SCALE = 2.5;
const MIN_TEXT_SCALE = 0.3;
const MARGIN = 28;
const ZOOM_FACTOR = 1.3;
const container = byId("graph");
const scene = byId("scene");
let [x, y, scale] = [0, 0, 1];
let size = { width: 1, height: 1 };

function setTransform(newX, newY, newScale) {
  [x, y, scale] = [newX, newY, newScale];
  scene.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  scene.classList.toggle("zoomed-out", scale < MIN_TEXT_SCALE);
}

export const setSize = ({ width, height }) => (size = { width, height });
export const panBy = (dx, dy) => setTransform(x + dx, y + dy, scale);

export function toSceneCoordinates({ clientX, clientY }) {
  const bounds = container.getBoundingClientRect();
  return [(clientX - bounds.left - x) / scale, (clientY - bounds.top - y) / scale];
}

function zoomBy(factor, origin = getCenter()) {
  const [left, top] = toSceneCoordinates(origin);
  const newScale = Math.min(MAX_SCALE, Math.max(MIN_SCALE, scale * factor));
  setTransform(x + left * (scale - newScale), y + top * (scale - newScale), newScale);
}

function getCenter() {
  const bounds = container.getBoundingClientRect();
  return { clientX: bounds.left + bounds.width / 2, clientY: bounds.top + bounds.height / 2 };
}

export const zoomIn = () => zoomBy(ZOOM_FACTOR);
export const zoomOut = () => zoomBy(1 / ZOOM_FACTOR);

function fitWithMinScale(minScale) {
  const { clientWidth: width, clientHeight: height } = container;
  const fittedScale = Math.min((width - 2 * MARGIN) / size.width, (height - 2 * MARGIN) / size.height);
  const newScale = Math.max(minScale, Math.min(1.15, fittedScale));
  const getOffset = (available, required) => Math.max(MARGIN, (available - required * newScale) / 2);
  setTransform(getOffset(width, size.width), getOffset(height, size.height), newScale);
}

export const fitGraph = () => fitWithMinScale(MIN_SCALE);

/** Fit a small graph. For a large one, show the densest part of its left edge, where the unblocked beads are. */
export function showInitialView(nodes) {
  fitWithMinScale(MIN_INITIAL_SCALE);
  const [width, height] = [container.clientWidth / scale, (container.clientHeight - 2 * MARGIN) / scale];
  const tops = nodes.filter((node) => node.is_linked && node.x < width).map((node) => node.y);
  const countVisible = (top) => tops.filter((other) => other >= top && other < top + height).length;
  const [best] = [0, ...tops].map((top) => [countVisible(top), top]).sort((a, b) => b[0] - a[0] || a[1] - b[1]);
  const top = Math.min(best[1], size.height - height);
  if (top > height / 2) setTransform(x, MARGIN - top * scale, scale);
}

/** Pan by the minimum distance that makes `element` visible. */
export function revealElement(element) {
  if (!element) return;
  const [outer, inner] = [container.getBoundingClientRect(), element.getBoundingClientRect()];
  function getShift(startOffset, endOffset) {
    if (startOffset > 0) return startOffset + MARGIN;
    return endOffset < 0 ? endOffset - MARGIN : 0;
  }
  const right = getShift(outer.left - inner.left, outer.right - inner.right);
  panBy(right, getShift(outer.top - inner.top, outer.bottom - inner.bottom));
}

export function startPan(downEvent, click) {
  const [startX, startY] = [x - downEvent.clientX, y - downEvent.clientY];
  trackDrag(downEvent, { click, move: (event) => setTransform(startX + event.clientX, startY + event.clientY, scale) });
}

function onWheel(event) {
  event.preventDefault();
  // A pinch on a touchpad arrives as a wheel with Ctrl held, in small steps.
  const amount = Math.max(-100, Math.min(100, event.deltaY * (event.ctrlKey ? 4 : 1)));
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) panBy(-event.deltaX, 0);
  else zoomBy(ZOOM_FACTOR ** (-amount / 100), event);
}

container.addEventListener("wheel", onWheel, { passive: false });
byId("zoom-in").onclick = zoomIn;
byId("zoom-out").onclick = zoomOut;
byId("fit").onclick = fitGraph;
