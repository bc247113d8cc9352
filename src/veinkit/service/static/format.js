// Text formats that the views use.

/** Return the fingers of `subject` with their capture counts, such as "right-index (3), left-index (1)". */
export function formatFingers(subject) {
  return Object.entries(subject.fingers).map(([finger, captureCount]) => `${finger} (${captureCount})`).join(", ");
}

/** Return `score` and `threshold` in parentheses, with one decimal. */
export function formatScore(score, threshold) {
  return `(score ${score.toFixed(1)}, threshold ${threshold.toFixed(1)})`;
}
