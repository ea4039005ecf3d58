// HTTP client for the server's API, with API key authentication.
"use strict";

const ROLES = ["read", "write", "admin"];
const API_KEY_STORAGE_KEY = "afresh-key";

/** Sends one request. Throws an error response as an `Error` with the server's `code`. */
async function sendRequest(path, { body, signal, key = sessionStorage.getItem(API_KEY_STORAGE_KEY) } = {}) {
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal };
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new Error("the server did not respond; check that afresh serve is running");
  });
  const reply = await response.json().catch(() => ({}));
  if (reply.ok) return reply;
  const { code, message } = reply.error ?? {
    message: `the response could not be parsed (status ${response.status})`,
  };
  throw Object.assign(new Error(message), { code });
}

/**
 * Creates the API client of one page in `project`.
 * Aborting `signal` cancels pending reads; pending writes complete.
 */
function createApiClient(access, project, signal, onUnauthorized) {
  const callOperation = (op, fields, signal) =>
    sendRequest(op, { body: { ...fields, project }, signal }).catch((error) => {
      if (error.code === "unauthorized") onUnauthorized(error);
      throw error;
    });
  return {
    access,
    project,
    signal,
    read: (op, fields) => callOperation(op, fields, signal),
    write: (op, fields) => callOperation(op, fields),
    hasRole: (role) => ROLES.indexOf(access.role) >= ROLES.indexOf(role),
    /** Returns the URL of `page`. `fields` must contain only names and ids, never task text. */
    buildUrl: (page, fields) => `#/${page}?${new URLSearchParams({ project, ...fields })}`,
  };
}
