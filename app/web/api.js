// The HTTP client. A request is {route, input: {field, name, blob}, fields}, with an optional
// `accept` media type.

import { getItem, setItem } from "./session.js";

const NETWORK_ERROR = 0; // the status of an attempt that received no response
const RETRYABLE_STATUS_MESSAGES = {
  [NETWORK_ERROR]: "The server is unreachable.",
  429: "The server is overloaded.",
  502: "The server is unreachable.",
  503: "The server is warming up or restarting.",
};
const SLOW_RESPONSE_MS = 2000;
const INITIAL_TIMEOUT_MS = 45_000; // exceeds the server's default deadline
const RETRY_DELAY_MS = 1000;

let queueTail = Promise.resolve();
let reportStatus = () => {};

class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.isServerError = status >= 500;
    this.isUnauthorized = status === 401;
  }
}

export const hasApiKey = () => Boolean(getItem("key"));

export function setApiKey(key) {
  // A header value is a byte string, and the server compares it with the key's UTF-8 bytes.
  setItem("key", String.fromCharCode(...new TextEncoder().encode(key.trim())));
}

/** Call `listener` with the cause of a delayed response, and with "" when the request ends. */
export function setStatusListener(listener) {
  reportStatus = listener;
}

export async function getJson(route, signal) {
  const { blob } = await enqueueRequest(route, { signal });
  return JSON.parse(await blob.text());
}

/** Post `request` as a multipart form, and return the response as {blob, headers}. */
export function postForm({ route, input, fields, accept = "*/*" }, signal) {
  const body = new FormData();
  body.append(input.field, input.blob, input.name);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return enqueueRequest(route, { method: "POST", body, signal, headers: { accept } });
}

/** Post `request`, and return the JSON response with `timings`, in milliseconds by stage. */
export async function fetchResult(request, signal) {
  const { blob, headers } = await postForm(request, signal);
  return { ...JSON.parse(await blob.text()), timings: parseServerTiming(headers) };
}

/** Serialize requests, so that they do not inflate each other's timings. */
function enqueueRequest(route, options) {
  const response = queueTail
    .then(() => fetchWithRetry(route, options))
    .finally(() => reportStatus(""));
  queueTail = response.catch(() => {});
  return response;
}

/** Retry until the status is not retryable or `options.signal` is aborted. */
async function fetchWithRetry(route, options) {
  let timeoutMs = INITIAL_TIMEOUT_MS;
  while (true) {
    options.signal.throwIfAborted();
    const response = await fetchWithTimeout(route, options, timeoutMs);
    options.signal.throwIfAborted();
    if (response.status === 200) return response;
    if (!(response.status in RETRYABLE_STATUS_MESSAGES)) throw await createApiError(response);
    if (response.hasTimedOut) timeoutMs *= 2;
    reportStatus(`${RETRYABLE_STATUS_MESSAGES[response.status]} Retrying…`);
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
}

async function fetchWithTimeout(route, options, timeoutMs) {
  const authHeaders = hasApiKey() ? { authorization: `Bearer ${getItem("key")}` } : {};
  const headers = { ...options.headers, ...authHeaders };
  const signal = AbortSignal.any([options.signal, AbortSignal.timeout(timeoutMs)]);
  const timer = setTimeout(() => reportStatus("Waiting for the server…"), SLOW_RESPONSE_MS);
  try {
    const response = await fetch(route, { ...options, headers, signal });
    return { status: response.status, headers: response.headers, blob: await response.blob() };
  } catch {
    return { status: NETWORK_ERROR, hasTimedOut: signal.aborted };
  } finally {
    clearTimeout(timer);
  }
}

async function createApiError({ status, blob }) {
  if (status === 401) {
    const message = hasApiKey()
      ? "The server rejected the API key."
      : "The server requires an API key.";
    return new ApiError(message, status);
  }
  // A reverse proxy may respond with a body that is not JSON.
  const { detail } = await new Response(blob).json().catch(() => ({}));
  return new ApiError(detail ?? `The server responded with status ${status}.`, status);
}

function parseServerTiming(headers) {
  const entries = (headers.get("server-timing") ?? "").matchAll(/(\w+);dur=([\d.]+)/g);
  return Object.fromEntries([...entries].map(([, stage, ms]) => [stage, Number(ms)]));
}
