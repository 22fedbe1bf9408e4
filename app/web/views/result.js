// Displays the result of the active view, of the pattern and of the label.

import { createErrorMessage, createHint, createHtml, getElement, renderQuery } from "../dom.js";
import { bindCopyButton } from "../files.js";
import {
  formatCount,
  formatMilliseconds,
  formatPercent,
  formatProbability,
  getConfidenceClass,
} from "../numbers.js";
import { DECODERS } from "../requests.js";
import { renderCropPreview } from "./crop-preview.js";
import { isLineSelected } from "./overlays.js";

const VIEW_TITLES = { pattern: "Pattern", label: "Label" };
const MAX_LARGE_FONT_TOKENS = 60;
const MAX_ANNOTATED_TOKENS = 5000;

let displayedText = "";

/** Create an element with the text of a result, or with its token ids if it has no alphabet. */
export function createText({ text, token_ids }) {
  if (token_ids.length === 0) return createHtml("span", { class: "placeholder" }, "empty text");
  return createHtml("bdi", { class: "text" }, text ?? `[${token_ids.join(", ")}]`);
}

function createConfidenceSpan({ text, confidence }) {
  const attributes = { class: getConfidenceClass(confidence), title: formatPercent(confidence) };
  return createHtml("span", attributes, text.trim());
}

/** Create the text with each word's confidence below it, and its tokens styled by confidence. */
function createAnnotatedText(result) {
  const { text, tokens, words } = result;
  if (!text?.trim() || tokens.length > MAX_ANNOTATED_TOKENS) return createText(result);
  const separators = text.match(/(?<=\S)\s+/g) ?? [];
  const children = words.flatMap((word, index) => {
    const wordTokens = tokens.filter(({ start }) => start >= word.start && start < word.end);
    const tokensMatchWord = wordTokens.map(({ text }) => text.trim()).join("") === word.text;
    const spans = (tokensMatchWord ? wordTokens : [word]).map(createConfidenceSpan);
    const attributes = { class: "word", "data-confidence": formatPercent(word.confidence) };
    return [createHtml("span", attributes, spans), separators[index] ?? ""];
  });
  return createHtml("bdi", { class: "text" }, children);
}

/** List the named groups that matched; return false if there are none. */
export function createGroupsHint(groups) {
  const entries = Object.entries(groups ?? {})
    .filter(([, group]) => group)
    .map(([name, { text }]) => `${name}: ${text}`);
  return entries.length > 0 && createHint(entries.join(" · "));
}

export const createLabeledRow = (label, ...children) =>
  createHtml("li", {}, createHtml("span", { class: "hint" }, label), ...children);

function createMetricList(entries) {
  const createMetric = ([name, value]) =>
    createHtml("div", {}, createHtml("dt", {}, name), createHtml("dd", {}, value));
  return createHtml("dl", { class: "metrics" }, entries.map(createMetric));
}

/** Create a warning for an unmatched pattern or an infeasible label; otherwise return null. */
function createFailureWarning({ matched, reason, feasible, frames_needed }) {
  if (matched !== false && feasible !== false) return null;
  const message =
    matched === false
      ? `No match. ${reason}`
      : `The label has no alignment. It requires at least ${formatCount(frames_needed)} frames.`;
  return createHtml("p", { class: "warning" }, message);
}

function describeInput({ source, input, selection }) {
  if (selection.line) return "The selected line, cropped and recognized separately";
  if (selection.box) return `The box ${selection.box.join(", ")}`;
  if (!input?.matrix) return source.field === "image" ? "The whole image" : source.name;
  const { frameCount, classCount, itemCount } = input.matrix;
  return [
    source.name,
    itemCount > 1 && `item ${input.item} of a batch of ${formatCount(itemCount)}`,
    input.axes.endsWith("VT") && "transposed",
    `${formatCount(frameCount)} frames × ${formatCount(classCount)} classes`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Return a note if the selected line's text differs from its text in the page's result. */
function describePageMismatch({ selection, queries }) {
  const cropText = queries.prefix_beam.value?.text;
  const lines = queries.document.value?.pages[0].lines;
  const pageText = lines?.find((line) => isLineSelected(line, selection))?.text;
  if (!selection.line || cropText == null || pageText == null || cropText === pageText) return "";
  return `As part of the page, this line was recognized as: ${pageText}`;
}

export function renderResult(workspace) {
  const { input, matrixError, image, selection, requests, queries, activeView } = workspace;
  const query = queries[activeView];
  for (const radio of document.getElementsByName("view")) {
    radio.checked = radio.value === activeView;
    radio.parentElement.hidden = !requests[radio.value];
  }
  getElement("selection-hint").hidden = Boolean(input || matrixError);
  getElement("result-panel").hidden = !input && !matrixError;
  getElement("source-name").textContent = describeInput(workspace);
  getElement("matrix-error").replaceChildren(
    ...(matrixError ? [createErrorMessage(matrixError)] : []),
  );
  getElement("page-note").textContent = describePageMismatch(workspace);
  displayedText = query.value?.text ?? "";
  renderCropPreview(image, selection, query.value);
  renderText(query, VIEW_TITLES[activeView] ?? DECODERS[activeView].title);
  renderPatternResult(queries.pattern, workspace.settings.check);
  renderLabelResult(queries.label);
}

bindCopyButton(getElement("copy-text"), () => displayedText);

function renderText(query, viewTitle) {
  renderQuery(getElement("result"), query, (result) => {
    const warning = createFailureWarning(result);
    if (warning) return [warning];
    const { token_ids, posterior, kind, timings } = result;
    const className = token_ids.length > MAX_LARGE_FONT_TOKENS ? "long" : "";
    const stageTimes = Object.entries(timings).map(([stage, ms]) =>
      `${stage} ${formatMilliseconds(ms)}`.replaceAll(" ", "\u00a0"),
    );
    return [
      createHtml("p", { id: "result-text", class: className }, createAnnotatedText(result)),
      result.text === null && createHint("These are token ids. Enter an alphabet to see text."),
      createMetricList([
        ["From", viewTitle],
        ["Confidence", formatProbability(result.log_prob ?? -result.loss)],
        ...(posterior == null ? [] : [["Posterior", formatProbability(Math.log(posterior))]]),
        ...("optimal" in result ? [["Proved optimal", result.optimal ? "yes" : "no"]] : []),
        ...(kind ? [["Values", kind]] : []),
      ]),
      createGroupsHint(result.groups),
      createHint(stageTimes.join(" · ")),
    ];
  });
}

function createScoreRow(label, hypothesis) {
  const score = createHtml("span", { class: "number" }, formatProbability(hypothesis.log_prob));
  return createLabeledRow(label, createText(hypothesis), score);
}

function renderPatternResult(query, check) {
  renderQuery(getElement("pattern-result"), query, (result) => {
    const { unconstrained, matched, hypotheses } = result;
    return [
      createHtml(
        "ul",
        { class: "scores labeled" },
        createScoreRow("Without", unconstrained),
        matched && createScoreRow("With", result),
        !matched && hypotheses.length > 0 && createScoreRow("Nearest", hypotheses[0]),
      ),
      createFailureWarning(result),
      check === "mrz" &&
        createHint(
          "mrz merges confusable characters, so these probabilities exceed the decoders'.",
        ),
    ];
  });
}

function renderLabelResult(query) {
  renderQuery(getElement("label-result"), query, (result) => [
    createFailureWarning(result) ??
      createMetricList([
        ["Loss, in nats", result.loss.toFixed(4)],
        ["Probability", formatProbability(-result.loss)],
      ]),
  ]);
}
