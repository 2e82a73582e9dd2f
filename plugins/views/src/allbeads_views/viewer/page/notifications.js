// Notifications. A success disappears after a timeout. An error or an action stays until dismissed or replaced.

import { byId, html, renderMessage } from "./dom.js";

const SUCCESS_TIMEOUT_MS = 6000;

export function dismissNotification() {
  const wasShown = byId("notifications").hasChildNodes();
  byId("notifications").replaceChildren();
  return wasShown;
}

/** Show `lines`. `action`, if given, is a button: { label, run }. */
export function showNotification(lines, { isError = false, action = null } = {}) {
  function runAction() {
    dismissNotification();
    action.run();
  }
  const notification = html(
    "div",
    { class: isError ? "notification failed" : "notification", role: isError ? "alert" : "status" },
    html(
      "div",
      {},
      lines.filter(Boolean).map((line) => html("p", {}, renderMessage(line))),
    ),
    action && html("button", { class: "action", onclick: runAction }, action.label),
    html("button", { class: "flat icon", "aria-label": "Dismiss", onclick: dismissNotification }, "×"),
  );
  byId("notifications").replaceChildren(notification);
  if (!isError && !action) setTimeout(() => notification.remove(), SUCCESS_TIMEOUT_MS);
}

export function runNotificationAction() {
  byId("notifications").querySelector(".action")?.click();
}
