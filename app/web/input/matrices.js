// Selects one [frames, classes] matrix from an array that may be batched or transposed.

import { removeExtension } from "../files.js";
import { range } from "../numbers.js";
import { encodeNpy } from "./npy.js";

/** The supported axis orders by array rank. N is items, T is frames and V is classes. */
export const AXIS_ORDERS = { 2: ["TV", "VT"], 3: ["NTV", "TNV", "NVT"] };

/** Return {frameCount, classCount, itemCount, getValue(frame, id)} for one item, without a copy. */
export function createMatrixView(array, axes = "TV", item = 0) {
  const [frameAxis, classAxis, itemAxis] = [..."TVN"].map((axis) => axes.indexOf(axis));
  const indices = array.shape.map(() => 0);
  if (itemAxis >= 0) indices[itemAxis] = item;
  return {
    frameCount: array.shape[frameAxis],
    classCount: array.shape[classAxis],
    itemCount: array.shape[itemAxis] ?? 1,
    getValue(frame, id) {
      indices[frameAxis] = frame;
      indices[classAxis] = id;
      return array.getValue(indices);
    },
  };
}

/**
 * Return the first axis order whose class count matches `tokenCount` or, without an alphabet, in
 * which frame 0 is a probability or log-probability distribution.
 */
function inferAxes(array, tokenCount) {
  const isPlausible = (axes) => {
    const { classCount, getValue } = createMatrixView(array, axes);
    if (tokenCount) return classCount === tokenCount || classCount === tokenCount + 1;
    const sumFrame = (transform) =>
      range(0, classCount).reduce((sum, id) => sum + transform(getValue(0, id)), 0);
    return [Number, Math.exp].some((transform) => Math.abs(sumFrame(transform) - 1) < 1e-3);
  };
  const { shape } = array;
  const isTimeMajor = shape.length === 3 && shape[0] > 1 && shape[1] === 1;
  const orders = isTimeMajor ? ["TNV"] : AXIS_ORDERS[shape.length];
  return orders.find(isPlausible) ?? orders[0];
}

let cachedInput = {};

/**
 * Return `source` with the selected `matrix`, `axes` and `item`. A batch item or a transposed
 * matrix is encoded as a new file.
 */
export function selectMatrix(source, settings, tokenCount) {
  const { array } = source;
  if (!array) return source;
  const axes = settings.axes || inferAxes(array, tokenCount);
  const { itemCount } = createMatrixView(array, axes);
  const item = itemCount > 1 ? Number(settings.item) : 0;
  if (!Number.isInteger(item) || item < 0 || item >= itemCount)
    throw new Error(`Item must be an integer from 0 to ${itemCount - 1}, but is ${item}.`);
  const id = `${source.id} ${axes} ${item}`;
  if (cachedInput.id === id) return cachedInput;
  const matrix = createMatrixView(array, axes, item);
  cachedInput = { ...source, id, axes, item, matrix };
  if (itemCount > 1 || !axes.endsWith("TV")) {
    const name = `${removeExtension(source.name)}-${axes}${itemCount > 1 ? `-${item}` : ""}.npy`;
    Object.assign(cachedInput, { name, blob: new Blob([encodeNpy(matrix)]), isGenerated: true });
  }
  return cachedInput;
}
