// The dialog that creates a bead.

import { callApi } from "./api.js";
import { byId, renderMessage } from "./dom.js";
import { mutationEvents } from "./mutations.js";
import { showNotification } from "./notifications.js";
import { metadata, state, updateState } from "./state.js";

const dialog = byId("create-dialog");
const form = dialog.querySelector("form");
const fields = form.elements;
const errorLine = form.querySelector(".error");

export function openCreateDialog() {
  if (!metadata.rigs.length) return;
  // The rig has no arbitrary default, because that could write a title to the wrong context.
  const rig = fields.rig.value || metadata.default_rig || "";
  const issueType = fields.issue_type.value || metadata.types[0];
  fields.rig.replaceChildren(new Option("Choose…", ""), ...metadata.rigs.map((name) => new Option(name)));
  fields.issue_type.replaceChildren(...metadata.types.map((name) => new Option(name)));
  fields.rig.value = rig;
  fields.issue_type.value = issueType;
  const parent = state.selected ?? state.focus;
  fields.parent.value = parent ?? "";
  fields.parent.checked = Boolean(parent) && parent === state.focus;
  byId("as-child").hidden = !parent;
  byId("as-child").lastChild.textContent = `A child of ${parent}`;
  errorLine.replaceChildren();
  dialog.showModal();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const values = Object.fromEntries(new FormData(form));
  fields.create.disabled = true;
  try {
    const { uri, message, warnings } = await callApi("create", { ...values, priority: Number(values.priority) });
    fields.title.value = fields.description.value = "";
    dialog.close();
    showNotification([message, ...warnings]);
    updateState({ selected: uri });
    mutationEvents.dispatchEvent(new Event("create"));
  } catch (error) {
    errorLine.replaceChildren(...renderMessage(`${error.message} ${error.hint ?? ""}`));
  } finally {
    fields.create.disabled = false;
  }
});
