// Changes to beads. The server validates each one, and its error is shown as a notification.

import { callApi } from "./api.js";
import { showNotification } from "./notifications.js";

/** Fires "edit" after every attempt, and "create" after a bead is created, so that the view reloads. */
export const mutationEvents = new EventTarget();

async function runMutation(name, values, buildAction = () => null) {
  try {
    const { message, warnings, ...result } = await callApi(name, values);
    showNotification([message, ...warnings], { action: buildAction(result) });
    return true;
  } catch (error) {
    const action = error.can_force && {
      label: "Close anyway",
      run: () => runMutation(name, { ...values, force: true }),
    };
    showNotification([error.message, error.hint], { isError: true, action });
    return false;
  } finally {
    mutationEvents.dispatchEvent(new Event("edit"));
  }
}

export const setStatus = (ref, status) => runMutation("set_status", { ref, status });
export const addDependency = (ref, target, edgeType = "blocks") =>
  runMutation("add_edge", { ref, target, edge_type: edgeType });
export const removeDependency = (ref, target) =>
  runMutation("remove_edge", { ref, target }, ({ edge_type, stored_target }) => ({
    label: "Undo",
    run: () => addDependency(ref, stored_target, edge_type),
  }));
