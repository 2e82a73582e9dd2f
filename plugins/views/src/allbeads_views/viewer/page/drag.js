// Pointer dragging.

const DRAG_THRESHOLD = 4;

/** Call `move` once the pointer passes the threshold, then `end` (with null if cancelled). Otherwise call `click`. */
export function trackDrag(downEvent, { move, end = () => {}, click = () => {} }) {
  if (downEvent.button !== 0 || !downEvent.isPrimary) return;
  const controller = new AbortController();
  const addListener = (name, listener) =>
    addEventListener(name, listener, { signal: controller.signal, capture: true });
  let hasMoved = false;
  function finishDrag(event) {
    controller.abort();
    if (hasMoved) end(event);
    else if (event) click();
  }
  addListener("pointermove", (event) => {
    hasMoved ||= Math.hypot(event.clientX - downEvent.clientX, event.clientY - downEvent.clientY) > DRAG_THRESHOLD;
    if (hasMoved) move(event);
  });
  addListener("pointerup", finishDrag);
  addListener("pointercancel", () => finishDrag(null));
  addListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    finishDrag(null);
  });
}

/** Highlight and return the drop target under the pointer. A null `event` clears the highlight. */
export function highlightDropTarget(event, selector) {
  const target = event && document.elementFromPoint(event.clientX, event.clientY)?.closest(selector);
  document.querySelector(".target")?.classList.remove("target");
  target?.classList.add("target");
  return target;
}
