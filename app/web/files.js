// File names, base64, downloads and the clipboard.

import { createHtml } from "./dom.js";

const DOWNLOAD_URL_LIFETIME_MS = 60_000;
const COPY_FEEDBACK_MS = 1500;

export const removeExtension = (fileName) => fileName.replace(/\.\w+$/, "");

export const decodeBase64 = (text) => Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));

export function downloadBlob(blob, fileName) {
  const link = createHtml("a", { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_URL_LIFETIME_MS);
}

/** Copy the result of `getText()` to the clipboard whenever `button` is clicked. */
export function bindCopyButton(button, getText) {
  button.addEventListener("click", async () => {
    await copyToClipboard(getText());
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), COPY_FEEDBACK_MS);
  });
}

async function copyToClipboard(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // The Clipboard API is unavailable over plain HTTP.
    const handleCopy = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", handleCopy, { once: true });
    document.execCommand("copy");
  }
}
