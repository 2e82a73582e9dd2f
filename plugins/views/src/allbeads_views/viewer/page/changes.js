// Long polling for changes, and the banner for a lost connection.

import { callApi } from "./api.js";
import { byId, renderMessage } from "./dom.js";

const RETRY_MS = 1000;
const ERROR_MESSAGES = {
  disconnected: "The server is gone, so this page no longer updates. Run `ab view` to open a new one.",
  unauthorized: "This page has no valid token. Open the whole address that `ab view` printed.",
};

const waitForEvent = (target, name) =>
  new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

function showBanner(message) {
  byId("connection").hidden = !message;
  byId("connection").replaceChildren(...renderMessage(message));
}

/**
 * Call `onChange(haveBeadsChanged)` initially, after each change, and when a poll times out.
 * A hidden tab stops polling, because a browser allows only six connections to one port.
 */
export async function watchChanges(onChange) {
  let lastVersions = null;
  let controller = null;
  document.addEventListener("visibilitychange", () => controller?.abort());
  for (;;) {
    if (document.hidden) await waitForEvent(document, "visibilitychange");
    controller = new AbortController();
    try {
      const versions = await callApi("wait", { last_version: lastVersions?.version }, controller.signal);
      showBanner("");
      onChange(versions.beads_version !== lastVersions?.beads_version);
      lastVersions = versions;
    } catch (error) {
      if (error.code === "aborted") continue;
      showBanner(ERROR_MESSAGES[error.code] ?? error.message);
      if (error.code === "unauthorized") return byId("empty").replaceChildren();
      lastVersions = null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}
