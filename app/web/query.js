/** An asynchronous value, cached by key. A run with a new key aborts and supersedes the last. */
export class Query {
  outcome = {}; // {value} or {error} of the last run that settled
  isPending = false;
  #key = null;
  #controller = null;
  #onSettled;

  constructor(onSettled) {
    this.#onSettled = onSettled;
  }

  /** The loaded value; undefined while a run is pending. */
  get value() {
    return this.isPending ? undefined : this.outcome.value;
  }

  get error() {
    return this.isPending ? undefined : this.outcome.error;
  }

  /** Call `load(signal)` unless `key` equals the key of the previous run. */
  async run(key, load) {
    if (key === this.#key) return;
    this.#controller?.abort();
    const { signal } = (this.#controller = new AbortController());
    this.#key = key;
    this.isPending = true;
    const outcome = await load(signal).then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    if (signal.aborted) return;
    this.outcome = outcome;
    this.isPending = false;
    this.#onSettled(outcome);
  }

  /** Make the next `run` load even if its key is unchanged. */
  invalidate() {
    this.#key = null;
  }

  reset() {
    this.#controller?.abort();
    this.#key = null;
    this.outcome = {};
    this.isPending = false;
  }
}
