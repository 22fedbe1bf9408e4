// The page panel: the image with its overlays, the recognized lines, pagination and export.

import * as api from "../api.js";
import { createErrorMessage, createHint, createHtml, getElement, renderQuery } from "../dom.js";
import { bindCopyButton, downloadBlob, removeExtension } from "../files.js";
import { clamp, formatCount, getConfidenceClass } from "../numbers.js";
import { Query } from "../query.js";
import {
  createConfidenceOverlays,
  createLineOverlays,
  createMatchOverlays,
  createResultOverlays,
  isLineSelected,
} from "./overlays.js";
import { renderImage, scrollToPoints } from "./viewer.js";

const MEDIA_TYPES = { txt: "text/plain", json: "application/json", hocr: "text/vnd.hocr+html" };
const MAX_SIDE_BY_SIDE_ASPECT_RATIO = 2.5; // the text of a wider image is displayed below it

let overlayDependencies = [];

const getPage = (query) => query.outcome.value?.pages[0];

function createLineButton({ words }, index) {
  const children = words.flatMap(({ text, confidence }) => [
    " ",
    createHtml("span", { class: getConfidenceClass(confidence) }, text),
  ]);
  const attributes = { type: "button", dir: "auto", "data-line": index };
  return createHtml("button", attributes, children.slice(1));
}

function createLineList({ pages: [{ lines, unread }] }) {
  return [
    ...lines.map(createLineButton),
    lines.length === 0 && createHint("No text was found."),
    unread.length > 0 && createHint(`Unrecognized text regions: ${formatCount(unread.length)}`),
  ];
}

function renderOverlays({ input, selection, queries, activeView }) {
  const [page, result] = [getPage(queries.document), queries[activeView].value];
  const matchesByField = queries.find.value?.pages[0].found;
  const dependencies = [page, result, matchesByField, selection];
  if (dependencies.every((value, index) => value === overlayDependencies[index])) return;
  overlayDependencies = dependencies;
  const isWholeImage = input && !selection.box && !selection.line;
  getElement("overlays").replaceChildren(
    ...createMatchOverlays(matchesByField),
    ...(page && !isWholeImage ? createConfidenceOverlays(page, selection, result) : []),
    ...(isWholeImage || result?.matched === false ? createResultOverlays(result) : []),
    // Lines are topmost, so that they receive the pointer events.
    ...(page && (!isWholeImage || page.lines.length > 1)
      ? createLineOverlays(page, selection)
      : []),
  );
}

export function renderPage(workspace) {
  const { source, image, pageNumber, selection, queries } = workspace;
  const panel = getElement("page-panel");
  panel.hidden = source.field !== "image";
  renderImage(image);
  renderQuery(getElement("image-error"), queries.image, () => []);
  renderQuery(getElement("lines"), queries.document, createLineList);
  if (source.field !== "image") return;
  const size = image ? ` · ${formatCount(image.width)} × ${formatCount(image.height)} px` : "";
  getElement("page-name").textContent = source.name + size;
  renderOverlays(workspace);

  const isMultiPage = image?.pageCount > 1;
  const pageInput = getElement("page-number");
  if (!queries.image.isPending) getElement("pager").hidden = !isMultiPage;
  if (image && document.activeElement !== pageInput) pageInput.value = pageNumber;
  if (image) getElement("page-count").textContent = `of ${formatCount(image.pageCount)}`;
  getElement("save-title").textContent = isMultiPage ? "Save all as" : "Save as";

  const lines = getPage(queries.document)?.lines;
  const isWide = image?.width > MAX_SIDE_BY_SIDE_ASPECT_RATIO * image?.height;
  // The text of a single line is already displayed in the result panel.
  const isSingleLine = lines ? lines.length < 2 && workspace.input === source : isWide;
  const textPane = getElement("text-pane");
  textPane.hidden = !image || (isSingleLine && !queries.document.error);
  panel.classList.toggle("stacked", isWide || textPane.hidden);
  highlightSelectedLine(lines, selection);
}

function highlightSelectedLine(lines, selection) {
  const list = getElement("lines");
  for (const button of list.querySelectorAll("button")) {
    const isSelected = isLineSelected(lines[button.dataset.line], selection);
    if (isSelected && button.getAttribute("aria-current") !== "true") {
      const top = button.offsetTop - list.scrollTop;
      if (top < 0 || top > list.clientHeight) list.scrollBy(0, top - list.clientHeight / 2);
    }
    button.setAttribute("aria-current", isSelected);
  }
}

function bindPager(workspace) {
  const pageInput = getElement("page-number");
  const goToPage = (requestedNumber) => {
    if (!workspace.image) return;
    const pageNumber = clamp(Math.round(requestedNumber), 1, workspace.image.pageCount);
    pageInput.value = pageNumber;
    if (pageNumber !== workspace.pageNumber) workspace.openSource(workspace.source, pageNumber);
  };
  getElement("previous-page").addEventListener("click", () => goToPage(workspace.pageNumber - 1));
  getElement("next-page").addEventListener("click", () => goToPage(workspace.pageNumber + 1));
  pageInput.addEventListener("change", () => goToPage(Number(pageInput.value)));
}

function bindExportButtons(workspace) {
  const exportQuery = new Query(({ value, error }) => {
    getElement("save-error").replaceChildren(error ? createErrorMessage(error) : "");
    if (value) downloadBlob(value.blob, value.fileName);
  });
  for (const [extension, accept] of Object.entries(MEDIA_TYPES)) {
    getElement(`save-${extension}`).addEventListener("click", () => {
      const { requests, queries, source } = workspace;
      const request = queries.find.value ? requests.find : requests.document;
      if (!request) return;
      const { pages: _, ...fields } = request.fields; // exports all pages
      exportQuery.run(Symbol(), async (signal) => {
        const { blob } = await api.postForm({ ...request, fields, accept }, signal);
        return { blob, fileName: `${removeExtension(source.name)}.${extension}` };
      });
    });
  }
}

export function bindPageControls(workspace, onSelect) {
  bindPager(workspace);
  bindExportButtons(workspace);
  bindCopyButton(getElement("copy-page"), () => getPage(workspace.queries.document)?.text ?? "");
  getElement("lines").addEventListener("click", ({ target }) => {
    const line = getPage(workspace.queries.document)?.lines[target.closest("button")?.dataset.line];
    if (!line) return;
    scrollToPoints(line.quad);
    onSelect({ line });
  });
}
