// A heat map of tokens by frames. It draws only the frames that fit its width, and only the most
// probable tokens of those frames.

import { createHtml, createSvg, getElement, setAttributes } from "../dom.js";
import { clamp, formatCount, formatProbability, range } from "../numbers.js";

// In pixels.
const GUTTER_WIDTH = 52;
const AXIS_HEIGHT = 20;
const MIN_CELL_WIDTH = 10;
const MAX_CELL_WIDTH = 88;
const MIN_LABELED_CELL_WIDTH = 44;

const MIN_VISIBLE_PROBABILITY = 0.005;
const MAX_ALTERNATIVE_ROWS = 6; // in addition to the blank and the path's tokens
const MAX_LABEL_LENGTH = 6;

/**
 * Return the token id of each row: the blank, the path's tokens in order of appearance, then the
 * most probable alternatives.
 */
function selectRowIds(emissions, frames, path) {
  if (emissions.classCount <= MAX_ALTERNATIVE_ROWS)
    return [...new Set([emissions.blank, ...range(0, emissions.classCount)])];
  const pathIds = new Set([
    emissions.blank,
    ...frames.map((frame) => path?.[frame] ?? emissions.getTopIds(frame)[0]),
  ]);
  const alternativeIds = frames
    .flatMap((frame) =>
      emissions.getTopIds(frame).map((id) => [id, emissions.getProbability(frame, id)]),
    )
    .filter(([id, probability]) => !pathIds.has(id) && probability >= MIN_VISIBLE_PROBABILITY)
    .sort((a, b) => b[1] - a[1])
    .map(([id]) => id);
  return [...pathIds, ...[...new Set(alternativeIds)].slice(0, MAX_ALTERNATIVE_ROWS)];
}

function truncateLabel(label) {
  const characters = [...label];
  return characters.length > MAX_LABEL_LENGTH
    ? `${characters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…`
    : label;
}

export class HeatMap {
  #element = getElement("heat-map");
  #slider = getElement("frame-offset");
  #cursor = createSvg("rect", { class: "cursor", y: 0 });
  #emissions = null;
  #path = null;
  #firstFrame = 0;
  #cursorFrame = 0;
  #visibleFrameCount = 0;
  #cellWidth = 0;
  #renderedWidth = 0;

  constructor() {
    this.#slider.addEventListener("input", () => {
      this.#firstFrame = Number(this.#slider.value);
      this.#render();
    });
    for (const type of ["pointermove", "pointerdown"]) {
      this.#element.addEventListener(type, ({ clientX }) => {
        const x = clientX - this.#element.getBoundingClientRect().left - GUTTER_WIDTH;
        const column = clamp(Math.floor(x / this.#cellWidth), 0, this.#visibleFrameCount - 1);
        this.#moveCursor(this.#firstFrame + column);
      });
    }
    this.#element.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    window.addEventListener("resize", () => {
      if (this.#element.clientWidth !== this.#renderedWidth) this.#render();
    });
  }

  setData(emissions, path) {
    if (emissions === this.#emissions && `${path}` === `${this.#path}`) return;
    if (emissions?.frameCount !== this.#emissions?.frameCount)
      this.#firstFrame = this.#cursorFrame = 0;
    this.#emissions = emissions;
    this.#path = path;
    getElement("frames").hidden = !emissions;
    this.#render();
  }

  #handleKeyDown(event) {
    const pageSize = this.#visibleFrameCount;
    const { frameCount } = this.#emissions;
    const stepsByKey = {
      ArrowLeft: -1,
      ArrowRight: 1,
      PageUp: -pageSize,
      PageDown: pageSize,
      Home: -frameCount,
      End: frameCount,
    };
    if (!stepsByKey[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#cursorFrame = clamp(this.#cursorFrame + stepsByKey[event.key], 0, frameCount - 1);
    this.#firstFrame = clamp(this.#firstFrame, this.#cursorFrame - pageSize + 1, this.#cursorFrame);
    this.#render();
  }

  /** Fit the frame window to the element's width, and return the indices of the visible frames. */
  #updateWindow() {
    const { frameCount } = this.#emissions;
    this.#renderedWidth = this.#element.clientWidth;
    const plotWidth = this.#renderedWidth - GUTTER_WIDTH;
    this.#visibleFrameCount = clamp(Math.floor(plotWidth / MIN_CELL_WIDTH), 1, frameCount);
    this.#cellWidth = clamp(plotWidth / this.#visibleFrameCount, MIN_CELL_WIDTH, MAX_CELL_WIDTH);
    const maxFirstFrame = frameCount - this.#visibleFrameCount;
    this.#firstFrame = clamp(this.#firstFrame, 0, maxFirstFrame);
    const frames = range(this.#firstFrame, this.#firstFrame + this.#visibleFrameCount);
    getElement("frame-offset-field").hidden = maxFirstFrame === 0;
    const [first, last, total] = [frames[0], frames.at(-1), frameCount].map(formatCount);
    getElement("frame-range").textContent = `Frames ${first}–${last} of ${total}`;
    Object.assign(this.#slider, { max: maxFirstFrame, value: this.#firstFrame });
    return frames;
  }

  #getFrameX(frame) {
    return GUTTER_WIDTH + (frame - this.#firstFrame) * this.#cellWidth;
  }

  #render() {
    if (!this.#emissions) return;
    const frames = this.#updateWindow();
    const rowIds = selectRowIds(this.#emissions, frames, this.#path);
    const width = this.#cellWidth;
    const isLabeled = width >= MIN_LABELED_CELL_WIDTH && rowIds.length <= 2 * MAX_ALTERNATIVE_ROWS;
    const cell = { width, height: isLabeled ? 46 : 16, isLabeled };
    const plotHeight = rowIds.length * cell.height;
    const tickStep = width >= MIN_LABELED_CELL_WIDTH ? 1 : width >= 16 ? 5 : 10;
    const ticks = frames
      .filter((frame) => frame % tickStep === 0)
      .map((frame) => {
        const x = this.#getFrameX(frame) + width / 2;
        return createSvg("text", { class: "tick", x, y: plotHeight + 12 }, frame);
      });
    this.#element.setAttribute("height", plotHeight + AXIS_HEIGHT);
    setAttributes(this.#cursor, { width, height: plotHeight });
    this.#element.replaceChildren(
      ...rowIds.map((id, row) => this.#createRow(id, row * cell.height, frames, cell)),
      ...ticks,
      this.#cursor,
      ...(this.#path ? this.#createPath(frames, rowIds, cell) : []),
    );
    this.#moveCursor(clamp(this.#cursorFrame, frames[0], frames.at(-1)));
  }

  #createRow(id, y, frames, { width, height, isLabeled }) {
    const emissions = this.#emissions;
    const cells = frames.flatMap((frame) => {
      const x = this.#getFrameX(frame);
      const probability = emissions.getProbability(frame, id);
      // In an unlabeled cell, the square root keeps a probability of a few percent visible.
      const opacity = (isLabeled ? probability : Math.sqrt(probability)).toFixed(3);
      const bounds = { x, y, width: width - 1, height: height - 1 };
      const valueClass = probability > 0.75 ? "value inverted" : "value";
      const valueAttributes = { class: valueClass, x: x + width / 2, y: y + 12 };
      return [
        probability >= MIN_VISIBLE_PROBABILITY &&
          createSvg("rect", { class: "cell", ...bounds, "fill-opacity": opacity }),
        isLabeled && createSvg("text", valueAttributes, probability.toFixed(2)),
      ];
    });
    const background = createSvg("rect", {
      class: "row-background",
      x: GUTTER_WIDTH,
      y,
      width: frames.length * width - 1,
      height: height - 1,
    });
    const labelAttributes = {
      class: id === emissions.blank ? "row-label blank" : "row-label",
      x: GUTTER_WIDTH - 8,
      y: y + height / 2,
    };
    const label = createSvg("text", labelAttributes, truncateLabel(emissions.getTokenLabel(id)));
    return createSvg("g", {}, background, label, cells);
  }

  #createPath(frames, rowIds, { width, height, isLabeled }) {
    const points = frames.map((frame) => [
      this.#getFrameX(frame) + (width - 1) / 2,
      (rowIds.indexOf(this.#path[frame]) + (isLabeled ? 0.68 : 0.47)) * height,
    ]);
    return [
      createSvg("polyline", { class: "path", points: points.join(" ") }),
      ...points.map(([cx, cy]) =>
        createSvg("circle", { class: "path-point", cx, cy, r: isLabeled ? 5 : 2.5 }),
      ),
    ];
  }

  /** Move the cursor to `frame`, and list that frame's top tokens. */
  #moveCursor(frame) {
    const [emissions, pathId] = [this.#emissions, this.#path?.[frame]];
    this.#cursorFrame = frame;
    this.#cursor.setAttribute("x", this.#getFrameX(frame) - 0.5);
    const ids = new Set([...emissions.getTopIds(frame), ...(this.#path ? [pathId] : [])]);
    const createChip = (id) =>
      createHtml(
        "span",
        { class: id === pathId ? "chip selected" : "chip" },
        createHtml("bdi", {}, emissions.getTokenLabel(id)),
        ` ${formatProbability(Math.log(emissions.getProbability(frame, id)))}`,
      );
    getElement("frame-details").replaceChildren(
      createHtml("strong", {}, `Frame ${formatCount(frame)}`),
      ...[...ids].map(createChip),
    );
  }
}
