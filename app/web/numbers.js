// Numeric helpers and number formatting.

export const clamp = (value, min, max) => Math.max(min, Math.min(value, max));

export const range = (start, end) =>
  Array.from({ length: end - start }, (_, index) => start + index);

export const formatCount = (count) => count.toLocaleString("en");

/** Format a probability from its natural logarithm, since that of a long text underflows. */
export function formatProbability(logProb) {
  if (logProb === null || logProb === -Infinity) return "0";
  if (logProb > Math.log(1e-4)) return Math.exp(logProb).toFixed(4);
  const exponent = Math.floor(logProb / Math.LN10);
  return `${(10 ** (logProb / Math.LN10 - exponent)).toFixed(1)}e${exponent}`;
}

export const formatPercent = (fraction) => `${Math.round(fraction * 100)}%`;

export const formatMilliseconds = (ms) => `${ms.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms`;

export const isHighConfidence = (confidence) => confidence >= 0.9;

/** Return the CSS class for a confidence in [0, 1]. */
export function getConfidenceClass(confidence) {
  if (isHighConfidence(confidence)) return "high-confidence";
  return confidence >= 0.6 ? "medium-confidence" : "low-confidence";
}
