// Receives files from the file picker, from drag and drop, and from the clipboard.

import { getElement } from "../dom.js";

export function bindFileEvents(onFiles) {
  const fileInput = getElement("file");
  getElement("pick-file").addEventListener("click", () => fileInput.click());
  fileInput.addEventListener("change", () => {
    if (fileInput.files.length) onFiles([...fileInput.files]);
    fileInput.value = ""; // so that selecting the same file again fires "change"
  });

  const setDragOver = (isActive) => document.body.classList.toggle("drag-over", isActive);
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setDragOver(true);
  });
  document.addEventListener("dragleave", () => setDragOver(false));
  document.addEventListener("drop", (event) => {
    setDragOver(false);
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    onFiles([...event.dataTransfer.files]);
  });

  document.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text/plain");
    const isTextField = event.target.matches?.("textarea, input:not([type=radio], [type=range])");
    if (isTextField && text) return;
    const isJson = /^\s*[[{]/.test(text);
    const file = event.clipboardData.files[0] ?? (isJson && new File([text], "pasted.json"));
    if (!file) return;
    event.preventDefault();
    onFiles([file]);
  });
}
