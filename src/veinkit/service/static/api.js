// HTTP client of the service.

const API_KEY_STORAGE_NAME = "key";

/** Return the API key, or null if nobody is signed in. It is in sessionStorage, which is private to this tab. */
export function getApiKey() {
  return sessionStorage.getItem(API_KEY_STORAGE_NAME);
}

/** Store `apiKey` for the later requests of this tab. */
export function setApiKey(apiKey) {
  sessionStorage.setItem(API_KEY_STORAGE_NAME, apiKey);
}

/** Discard the API key, and reload the page to clear all displayed data. */
export function signOut() {
  sessionStorage.removeItem(API_KEY_STORAGE_NAME);
  location.reload();
}

/**
 * Send an authenticated request. Sign out if the service rejects the stored API key.
 * @param {string} path The route and query string, relative to /v1/.
 * @param {{method?: string, body?: FormData, apiKey?: string}} options `apiKey` defaults to the stored key.
 * @returns {Promise<Response>} A response with a 2xx status.
 * @throws {Error} The service is unreachable or returned an error. The message is meant for the operator.
 */
export async function sendRequest(path, { method = "GET", body, apiKey = getApiKey() } = {}) {
  let response;
  try {
    response = await fetch(`v1/${path}`, { method, body, headers: { Authorization: `Bearer ${apiKey}` } });
  } catch (error) {
    throw new Error("The service cannot be reached.", { cause: error });
  }
  if (response.ok) return response;
  if (response.status === 401 && apiKey === getApiKey()) signOut();
  const problem = await response.json().catch(() => ({ detail: `The service returned HTTP ${response.status}.` }));
  throw new Error(problem.detail);
}

/** GET `path` with the query `parameters`, and return the parsed JSON. Throws like `sendRequest`. */
export async function getJson(path, parameters = {}) {
  const response = await sendRequest(`${path}?${buildQueryString(parameters)}`);
  return response.json();
}

/**
 * POST a multipart form. Throws like `sendRequest`.
 * @param {string} path The route, relative to /v1/.
 * @param {object} fields The form's fields. A field whose value is an array is sent once for each item.
 * @returns {Promise<object | null>} The parsed JSON, or null if the response has no content.
 */
export async function postForm(path, fields) {
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) body.append(name, value);
  }
  const response = await sendRequest(path, { method: "POST", body });
  return response.status === 204 ? null : response.json();
}

/** Return the query string of those `parameters` that are neither null nor empty. */
export function buildQueryString(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
}
