// SVG polygons that are drawn over an image, in its pixel coordinates.

import { createSvg } from "../dom.js";
import { formatPercent, getConfidenceClass, isHighConfidence } from "../numbers.js";

export const getBoxCorners = ([left, top, right, bottom]) => [
  [left, top],
  [right, top],
  [right, bottom],
  [left, bottom],
];

export const isLineSelected = (line, selection) => `${line.quad}` === `${selection.line?.quad}`;

function createPolygon(points, attributes, title) {
  const titleElement = title && createSvg("title", {}, title);
  return createSvg("polygon", { points: points.join(" "), ...attributes }, titleElement);
}

function createSpanOverlay(className, { box, text, confidence }) {
  const attributes = { class: `${className} ${getConfidenceClass(confidence)}` };
  return createPolygon(getBoxCorners(box), attributes, `${text} ${formatPercent(confidence)}`);
}

/**
 * Outline a page's words without high confidence, and its unread regions. The selected line's
 * words come from `result`, so that they agree with the confidences in the result panel.
 */
export function createConfidenceOverlays({ lines, unread }, selection, result) {
  const getWords = (line) => (isLineSelected(line, selection) ? (result?.words ?? []) : line.words);
  const words = lines.flatMap(getWords).filter(({ confidence }) => !isHighConfidence(confidence));
  return [
    ...words.map((word) => createSpanOverlay("word", word)),
    ...unread.map((quad) => createPolygon(quad, { class: "unread" }, "Unrecognized text")),
  ];
}

export function createLineOverlays({ lines }, selection) {
  return lines.map((line, index) => {
    const className = isLineSelected(line, selection) ? "line selected" : "line";
    return createPolygon(line.quad, { class: className, "data-line": index }, line.text);
  });
}

export function createMatchOverlays(matchesByField = {}) {
  const matches = Object.values(matchesByField).flat();
  return matches.map(({ box }) => createPolygon(getBoxCorners(box), { class: "match" }));
}

/** Outline the words of `result` and its tokens without high confidence, or its unmatched lines. */
export function createResultOverlays(result) {
  if (result?.matched === false)
    return result.lines.map(({ quad }) => createPolygon(quad, { class: "unmatched" }, "No match"));
  const tokens = (result?.tokens ?? []).filter(
    ({ text, confidence }) => text.trim() && !isHighConfidence(confidence),
  );
  return [
    ...(result?.words ?? []).map((word) => createSpanOverlay("word", word)),
    ...tokens.map((token) => createSpanOverlay("token", token)),
  ];
}
