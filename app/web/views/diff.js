// Highlights the characters of a text that differ from a reference text.

import { createHtml } from "../dom.js";

const MAX_LCS_CELLS = 4e6;
const MAX_UNELIDED_CHARACTERS = 160; // in a longer text, the middle of common runs is elided
const CONTEXT_CHARACTERS = 20;

/** Return a table whose [i][j] is the length of the longest common subsequence of a[i:], b[j:]. */
function computeLcsLengths(a, b) {
  const rows = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    const [row, nextRow] = [rows[i], rows[i + 1]];
    for (let j = b.length - 1; j >= 0; j--)
      row[j] = a[i] === b[j] ? nextRow[j + 1] + 1 : Math.max(nextRow[j], row[j + 1]);
  }
  return rows;
}

/**
 * Split the characters of `text` into runs. Those at even indices are common with `reference`, and
 * those at odd indices differ. An empty differing run is a deletion.
 */
function splitIntoRuns(text, reference) {
  const minLength = Math.min(text.length, reference.length);
  let [prefixLength, suffixLength] = [0, 0];
  while (prefixLength < minLength && text[prefixLength] === reference[prefixLength]) prefixLength++;
  while (
    prefixLength + suffixLength < minLength &&
    text.at(-1 - suffixLength) === reference.at(-1 - suffixLength)
  )
    suffixLength++;
  const [a, b] = [text, reference].map((characters) =>
    characters.slice(prefixLength, characters.length - suffixLength),
  );
  const [prefix, suffix] = [text.slice(0, prefixLength), text.slice(text.length - suffixLength)];
  if (a.length + b.length === 0) return [text];
  if (a.length * b.length > MAX_LCS_CELLS) return [prefix, a, suffix];
  const [lengths, runs] = [computeLcsLengths(a, b), [prefix]];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    const isCommon = a[i] === b[j];
    if (isCommon !== (runs.length % 2 === 1)) runs.push([]);
    const advancesText = isCommon || j === b.length || lengths[i + 1]?.[j] >= lengths[i][j + 1];
    if (advancesText) runs.at(-1).push(a[i++]);
    if (isCommon || !advancesText) j++;
  }
  return [...runs, suffix];
}

export function createDiff(text, reference) {
  const characters = [...text];
  const elideRun = (run) =>
    characters.length > MAX_UNELIDED_CHARACTERS && run.length > 3 * CONTEXT_CHARACTERS
      ? [...run.slice(0, CONTEXT_CHARACTERS), " … ", ...run.slice(-CONTEXT_CHARACTERS)]
      : run;
  const children = splitIntoRuns(characters, [...reference]).map((run, index) =>
    index % 2 ? createHtml("mark", {}, run.join("")) : elideRun(run).join(""),
  );
  return createHtml("bdi", { class: "text" }, children);
}
