// Lists the matches of the `find` option.

import { createHtml, getElement, renderQuery } from "../dom.js";
import { formatProbability } from "../numbers.js";
import { getBoxCorners } from "./overlays.js";
import { createGroupsHint, createLabeledRow } from "./result.js";
import { scrollToPoints } from "./viewer.js";

function createMatchRow(fieldName, { text, confidence, box, groups }) {
  const tag = box ? "button" : "span";
  const textElement = createHtml(tag, { class: "text" }, createHtml("bdi", {}, text));
  if (box) textElement.addEventListener("click", () => scrollToPoints(getBoxCorners(box)));
  return createLabeledRow(
    fieldName,
    createHtml("div", {}, textElement, createGroupsHint(groups)),
    createHtml("span", { class: "number" }, formatProbability(Math.log(confidence))),
  );
}

function createFieldRows([fieldName, matches]) {
  if (matches.length) return matches.map((match) => createMatchRow(fieldName, match));
  return createLabeledRow(fieldName, createHtml("span", { class: "placeholder" }, "no match"));
}

export function renderFindResults({ queries }) {
  renderQuery(getElement("find-results"), queries.find, (result) => {
    const rows = Object.entries((result.pages?.[0] ?? result).found).flatMap(createFieldRows);
    return [createHtml("ul", { class: "scores labeled" }, rows)];
  });
}
