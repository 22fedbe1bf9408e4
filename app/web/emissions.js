// Per-frame probabilities of a matrix. Frames are normalized lazily, so the cost depends on the
// frames displayed, not on the size of the matrix.

const TOP_K = 5;

export class Emissions {
  #matrix;
  #isProbs;
  #tokens;
  #frameSummaries = new Map();

  constructor(matrix, { kind, length, tokens, blank }) {
    this.#matrix = matrix;
    this.#isProbs = kind === "probs";
    this.#tokens = tokens;
    this.blank = blank;
    this.frameCount = Number(length) || matrix.frameCount;
    this.classCount = matrix.classCount;
  }

  getTokenLabel(id) {
    return id === this.blank ? "blank" : this.#tokens?.[id].replaceAll(" ", "␣") || `#${id}`;
  }

  getProbability(frame, id) {
    const { maxValue, totalWeight } = this.#summarizeFrame(frame);
    return this.#computeWeight(this.#matrix.getValue(frame, id), maxValue) / totalWeight;
  }

  /** Return the ids of the frame's `TOP_K` most probable tokens, in descending order. */
  getTopIds(frame) {
    return this.#summarizeFrame(frame).topIds;
  }

  /** Return the unnormalized probability of a matrix value. */
  #computeWeight(value, maxValue) {
    return this.#isProbs ? value : Math.exp(value - maxValue);
  }

  #summarizeFrame(frame) {
    if (this.#frameSummaries.has(frame)) return this.#frameSummaries.get(frame);
    const row = new Float64Array(this.classCount);
    const topIds = [];
    for (let id = 0; id < row.length; id++) {
      row[id] = this.#matrix.getValue(frame, id);
      let rank = topIds.length;
      while (rank > 0 && row[id] > row[topIds[rank - 1]]) rank--;
      if (rank === TOP_K) continue;
      topIds.splice(rank, 0, id);
      topIds.length = Math.min(topIds.length, TOP_K);
    }
    const maxValue = row[topIds[0]];
    const totalWeight = row.reduce((sum, value) => sum + this.#computeWeight(value, maxValue), 0);
    const summary = { topIds, maxValue, totalWeight };
    this.#frameSummaries.set(frame, summary);
    return summary;
  }
}

/**
 * Return the class id of each frame: the decoder's path if it has one, else the best alignment
 * of the text. Return null if `result` has no text.
 */
export function getPath(result, { frameCount, blank }) {
  if (!result || result.matched === false || result.feasible === false) return null;
  if (result.hypotheses?.[0].path) return result.hypotheses[0].path;
  const path = new Array(frameCount).fill(blank);
  result.tokens.forEach(({ start, end }, index) => path.fill(result.token_ids[index], start, end));
  return path;
}
