// The application state. Every edit and every response calls `update`, which rebuilds the
// requests and sends those that have changed.

import * as api from "./api.js";
import { parseAlphabet } from "./input/alphabets.js";
import { loadImage } from "./input/images.js";
import { createMatrixView, selectMatrix } from "./input/matrices.js";
import { parseNpy } from "./input/npy.js";
import { formatCount } from "./numbers.js";
import { Query } from "./query.js";
import {
  DEFAULT_VIEW,
  VIEWS,
  buildImageRequests,
  buildMatrixRequests,
  buildPageRequests,
} from "./requests.js";

// An image with at most this many lines, such as a license plate, is also recognized as one text.
const MAX_SINGLE_TEXT_LINES = 3;
const MAX_HEAT_MAP_VALUES = 20e6;

const getRequestKey = ({ input, fields }) => JSON.stringify([input.id, fields]);

export class Workspace {
  source = null;
  settings = {};
  pageNumber = 1;
  selection = {}; // {box}, {line}, or {} for the whole image
  selectedView = DEFAULT_VIEW;

  // Derived from the fields above by `update`.
  requests = {};
  input = null; // what the decoders receive: the source, a rendered page or one matrix of a batch
  alphabet = null;
  matrixError = null;

  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    const names = [...VIEWS, "catalog", "image", "document", "find", "logits", "model"];
    this.queries = Object.fromEntries(names.map((name) => [name, new Query(() => this.update())]));
  }

  get image() {
    return this.queries.image.value;
  }

  get errors() {
    return Object.values(this.queries).flatMap(({ error }) => error ?? []);
  }

  /** `selectedView` if it has a request, else `DEFAULT_VIEW`. */
  get activeView() {
    return this.requests[this.selectedView] ? this.selectedView : DEFAULT_VIEW;
  }

  /** Switch to a page of `source`, and discard all results of the previous page. */
  openSource(source, pageNumber = 1, selection = {}) {
    if (this.image) URL.revokeObjectURL(this.image.url);
    for (const [name, query] of Object.entries(this.queries)) if (name !== "catalog") query.reset();
    this.update({ source, pageNumber, selection });
  }

  retryQueries() {
    for (const query of Object.values(this.queries)) if (!query.value) query.invalidate();
    this.update();
  }

  update(changes = {}) {
    Object.assign(this, changes);
    this.queries.catalog.run("models", (signal) => api.getJson("v1/models", signal));
    this.requests = {};
    this.input = this.alphabet = this.matrixError = null;
    if (this.source?.field === "image") this.#prepareImageRequests();
    else if (this.source) this.#prepareMatrixRequests();
    this.#runQueries();
    this.#onChange();
  }

  #prepareImageRequests() {
    const { source, settings, pageNumber, selection, queries } = this;
    queries.image.run(`${source.id} ${pageNumber}`, (signal) =>
      loadImage(source, pageNumber, signal),
    );
    if (!this.image || !settings.model) return;
    const { input, pageCount } = this.image;
    this.requests = buildPageRequests(source, settings, pageCount > 1 && pageNumber);
    const lines = queries.document.outcome.value?.pages[0].lines;
    const isSingleText = input === source && lines?.length <= MAX_SINGLE_TEXT_LINES;
    if (selection.box || selection.line || isSingleText) {
      this.input = input;
      Object.assign(this.requests, buildImageRequests(input, settings, selection));
    }
  }

  #prepareMatrixRequests() {
    const { source, settings } = this;
    try {
      this.alphabet = settings.alphabet_model ? null : parseAlphabet(settings.alphabet);
      const tokenCount =
        this.alphabet?.tokens.length ?? this.#getClassCount(settings.alphabet_model);
      this.input = selectMatrix(source, settings, tokenCount);
      this.requests = buildMatrixRequests(this.input, settings, this.alphabet?.fieldValue);
    } catch (error) {
      this.matrixError = error;
    }
  }

  #getClassCount(modelName) {
    return this.queries.catalog.value?.models.find(({ name }) => name === modelName)?.classes;
  }

  #runQueries() {
    const { requests, queries } = this;
    // Requests are sent serially in this order, since an exact search can be slow.
    const names = new Set(["document", this.activeView, "greedy", "find", "label", ...VIEWS]);
    for (const name of names) {
      const [request, query] = [requests[name], queries[name]];
      if (request) query.run(getRequestKey(request), (signal) => api.fetchResult(request, signal));
      else query.reset();
      if (name === "label") this.#runHeatMapQueries();
    }
  }

  #runHeatMapQueries() {
    const { requests, queries } = this;
    const modelName = requests.greedy?.fields.model;
    const route = `v1/models/${encodeURIComponent(modelName)}`;
    if (modelName) queries.model.run(modelName, (signal) => api.getJson(route, signal));
    else queries.model.reset();
    if (!requests.logits) return queries.logits.reset();
    if (queries.greedy.isPending) return;
    const frameCount = queries.greedy.value?.hypotheses[0].path.length ?? 0;
    queries.logits.run(getRequestKey(requests.logits), async (signal) => {
      const valueCount = frameCount * this.#getClassCount(modelName);
      if (valueCount > MAX_HEAT_MAP_VALUES) {
        throw new Error(
          `The matrix has ${formatCount(valueCount)} values, but the heat map's limit is ` +
            `${formatCount(MAX_HEAT_MAP_VALUES)}. Select a single line.`,
        );
      }
      const { blob } = await api.postForm(requests.logits, signal);
      return createMatrixView(parseNpy(await blob.arrayBuffer()));
    });
  }
}
