// Displays the hypotheses of the four decoders side by side.

import { createHint, createHtml, getElement, renderQuery } from "../dom.js";
import { formatMilliseconds, formatProbability } from "../numbers.js";
import { DECODERS } from "../requests.js";
import { createDiff } from "./diff.js";
import { createText } from "./result.js";

const SCORE_TOLERANCE = 0.01; // in nats
const MAX_NARROW_CARD_CHARACTERS = 18;

const resultElements = {};

export function addDecoderCards() {
  for (const [name, { title, description }] of Object.entries(DECODERS)) {
    const heading = createHtml(
      "label",
      {},
      createHtml("input", { type: "radio", name: "view", value: name }),
      createHtml("strong", {}, title),
      createHint(description),
    );
    resultElements[name] = createHtml("div", { class: "card-body" });
    getElement("decoders").append(
      createHtml("div", { id: name, class: "card selectable" }, heading, resultElements[name]),
    );
  }
}

/** Show the text with its exact probability, and the search score if that covers fewer paths. */
function createHypothesisRow(hypothesis, referenceText) {
  const { text, path, score, log_prob } = hypothesis;
  const isPartialScore = path || score < log_prob - SCORE_TOLERANCE;
  return createHtml(
    "li",
    {},
    text && referenceText ? createDiff(text, referenceText) : createText(hypothesis),
    createHtml(
      "span",
      { class: "number" },
      createHtml("b", {}, formatProbability(log_prob)),
      isPartialScore &&
        createHtml("small", {}, `${path ? "path" : "beam"} ${formatProbability(score)}`),
    ),
  );
}

function createCardFooter({ timings, optimal }) {
  return createHtml(
    "p",
    { class: "hint footer" },
    "decode" in timings &&
      createHtml("span", { class: "time" }, `search ${formatMilliseconds(timings.decode)}`),
    optimal &&
      createHtml("span", { class: "badge", title: "No other text is more probable" }, "optimal"),
  );
}

export function renderDecoders({ input, queries }) {
  getElement("decoders-panel").hidden = !input;
  const referenceText = queries.prefix_beam.outcome.value?.text ?? "";
  const isLong = referenceText.length > MAX_NARROW_CARD_CHARACTERS;
  getElement("decoders").classList.toggle("long", isLong);
  const createCardBody = (result) => {
    const rows = result.hypotheses.map((hypothesis) =>
      createHypothesisRow(hypothesis, referenceText),
    );
    return [createHtml("ol", { class: "scores" }, rows), createCardFooter(result)];
  };
  for (const name of Object.keys(DECODERS))
    renderQuery(resultElements[name], queries[name], createCardBody, referenceText);
}
