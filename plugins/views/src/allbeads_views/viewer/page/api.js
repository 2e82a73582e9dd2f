// The client for the `ab view` API. The token arrives in the URL fragment, which requests omit, and is stored in
// sessionStorage, which unlike a cookie is specific to this port.

function storeTokenFromUrl() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  sessionStorage.clear(); // the UI state of a previous server
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
  return true;
}

storeTokenFromUrl();
addEventListener("hashchange", () => storeTokenFromUrl() && location.reload());

export class ApiError extends Error {
  constructor({ message, ...details }) {
    super(message);
    Object.assign(this, details);
  }
}

export async function callApi(name, values = {}, signal = undefined) {
  const token = sessionStorage.getItem("token");
  if (!token) throw new ApiError({ code: "unauthorized", message: "This page has no token." });
  let body;
  try {
    const headers = { authorization: `Bearer ${encodeURIComponent(token)}`, "content-type": "application/json" };
    const response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(values), signal });
    body = await response.json();
  } catch {
    if (signal?.aborted) throw new ApiError({ code: "aborted" });
    throw new ApiError({ code: "disconnected", message: "The server does not respond.", hint: "Run `ab view` again." });
  }
  if (body.error) throw new ApiError(body.error);
  return body;
}

/** Wrap `task` so that runs never overlap. Calls made during a run cause one more run. */
export function coalesceCalls(task) {
  let running = null;
  let isPending = false;
  async function runWhilePending() {
    try {
      while (isPending) {
        isPending = false;
        await task();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    isPending = true;
    return (running ??= runWhilePending());
  };
}
