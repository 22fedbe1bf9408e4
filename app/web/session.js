// Persists state across reloads. It uses session storage, so no document outlives its tab.

import { decodeBase64 } from "./files.js";

export const MAX_FILE_BYTES = 3.5e6; // in base64, this nearly fills the storage quota

const memoryItems = new Map(); // the fallback if session storage is unavailable

export function setItem(key, value) {
  memoryItems.set(key, value);
  try {
    sessionStorage.removeItem(key);
    sessionStorage.setItem(key, value);
  } catch {
    // Storage is disabled or full, so the item is lost on reload.
  }
}

export function getItem(key) {
  try {
    return memoryItems.get(key) ?? sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

export const saveState = (state) => setItem("state", JSON.stringify(state));

export const loadState = () => JSON.parse(getItem("state"));

const reader = new FileReader();
reader.addEventListener("load", () => setItem("file", reader.result.split(",").at(-1)));

export function saveFile(blob) {
  setItem("file", "");
  reader.abort();
  if (blob.size < MAX_FILE_BYTES) reader.readAsDataURL(blob);
}

export function loadFile(name) {
  const base64 = getItem("file");
  return base64 && new File([decodeBase64(base64)], name);
}
