// Supplies the heat map with the input's matrix, its alphabet and the active view's path.

import { createErrorMessage, createHint, getElement } from "../dom.js";
import { Emissions, getPath } from "../emissions.js";
import { resolveColumns } from "../input/alphabets.js";
import { DECODERS } from "../requests.js";
import { HeatMap } from "./heat-map.js";

const MERGE_OPTIONS = ["ignore", "ignore_case", "confusable"];

const heatMap = new HeatMap();
let cache = {};

function getEmissions(matrix, kind, fields, model) {
  const key = JSON.stringify([kind, fields]);
  if (cache.matrix !== matrix || cache.key !== key) {
    const columns = model
      ? { tokens: model.alphabet, blank: model.blank }
      : resolveColumns(fields, matrix.classCount);
    const emissions = new Emissions(matrix, { ...columns, kind, length: fields.length });
    cache = { matrix, key, emissions };
  }
  return cache.emissions;
}

export function renderFrames({ input, requests, queries, activeView }) {
  const { logits, model, greedy, [activeView]: activeQuery } = queries;
  getElement("frames-panel").hidden = !input;
  if (!input || !(greedy.outcome.value || greedy.error)) return heatMap.setData(null, null);
  const isPending = [logits, model, greedy, activeQuery].some((query) => query.isPending);
  getElement("frames").setAttribute("aria-busy", isPending);
  if (isPending) return;
  // A successful decode proves the matrix and the alphabet valid, and reports the values' `kind`.
  const result = Object.keys(DECODERS)
    .map((name) => queries[name].value)
    .find(Boolean);
  const matrix = input.matrix ?? logits.value;
  const note = getElement("frames-note");
  if (!result || !matrix || model.error) {
    const error = result && (logits.error ?? model.error);
    note.replaceChildren(error ? createErrorMessage(error) : createHint("No frames to display."));
    return heatMap.setData(null, null);
  }
  const { fields } = requests.greedy;
  const emissions = getEmissions(matrix, result.kind, fields, model.value);
  const hasMergedColumns = MERGE_OPTIONS.some((name) => name in fields);
  note.replaceChildren(
    ...(hasMergedColumns ? [createHint("These are the model's columns, before merging.")] : []),
  );
  heatMap.setData(emissions, getPath(activeQuery.value, emissions));
}
