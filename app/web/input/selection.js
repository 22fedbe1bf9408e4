// Selects a region of the image: a line by clicking, or a box [left, top, right, bottom] by
// dragging or with the arrow keys.

import { getElement } from "../dom.js";
import { clamp } from "../numbers.js";
import { getBoxCorners } from "../views/overlays.js";

const MIN_DRAG_DISTANCE = 4; // in screen pixels; a shorter drag is a click
const KEY_STEPS_PER_IMAGE = 50;
const KEY_DEBOUNCE_MS = 200;
const KEY_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export class RegionSelector {
  #element = getElement("viewer");
  #image = null;
  #lines = [];
  #box = null;
  #selection = null;
  #drag = null;
  #commitTimer;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    const addListener = (type, listener) => this.#element.addEventListener(type, listener);
    addListener("pointerdown", (event) => this.#startDrag(event));
    addListener("pointermove", (event) => this.#updateDrag(event));
    addListener("pointerup", () => this.#endDrag({ isCanceled: false }));
    addListener("pointercancel", () => this.#endDrag({ isCanceled: true }));
    addListener("keydown", (event) => this.#handleKeyDown(event));
    getElement("clear-selection").addEventListener("click", () => {
      this.#commitBox(null);
      this.#element.focus();
    });
  }

  render({ image, selection, queries }) {
    this.#lines = queries.document.value?.pages[0].lines ?? [];
    getElement("clear-selection").hidden = !selection.box && !selection.line;
    if (image === this.#image && selection === this.#selection) return; // keeps an active drag
    clearTimeout(this.#commitTimer);
    [this.#image, this.#selection, this.#drag] = [image, selection, null];
    this.#drawBox(selection.box);
  }

  #drawBox(box) {
    this.#box = box;
    getElement("selection-box").setAttribute("points", box ? getBoxCorners(box) : "");
  }

  #commitBox(box, delayMs = 0) {
    this.#drawBox(box);
    clearTimeout(this.#commitTimer);
    this.#commitTimer = setTimeout(() => this.#onChange(box ? { box } : {}), delayMs);
  }

  #getImageCoordinates({ clientX, clientY }) {
    const { left, top, width, height } = this.#element.getBoundingClientRect();
    return [
      Math.round(clamp((clientX - left) / width, 0, 1) * this.#image.width),
      Math.round(clamp((clientY - top) / height, 0, 1) * this.#image.height),
    ];
  }

  #startDrag(event) {
    if (event.button !== 0 || !event.isPrimary || !this.#image) return;
    this.#element.setPointerCapture(event.pointerId);
    const anchor = this.#getImageCoordinates(event);
    this.#drag = { startEvent: event, anchor, previousBox: this.#box };
  }

  #updateDrag(event) {
    if (!this.#drag || !event.isPrimary) return;
    const { startEvent, anchor, previousBox } = this.#drag;
    const [x0, y0] = anchor;
    const [x1, y1] = this.#getImageCoordinates(event);
    const distance = Math.hypot(event.pageX - startEvent.pageX, event.pageY - startEvent.pageY);
    const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
    this.#drawBox(distance >= MIN_DRAG_DISTANCE && x0 !== x1 && y0 !== y1 ? box : previousBox);
  }

  #endDrag({ isCanceled }) {
    if (!this.#drag) return;
    const { previousBox, startEvent } = this.#drag;
    const line = this.#lines[startEvent.target.dataset.line];
    this.#drag = null;
    if (isCanceled) this.#drawBox(previousBox);
    else if (this.#box !== previousBox) this.#commitBox(this.#box);
    else if (line) this.#onChange({ line });
  }

  #handleKeyDown(event) {
    if (event.key === "Escape") this.#commitBox(null);
    const direction = KEY_DIRECTIONS[event.key];
    if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const { width, height } = this.#image;
    if (!this.#box) return this.#commitBox([0, 0, width, Math.ceil(height / 4)], KEY_DEBOUNCE_MS);
    const [left, top, right, bottom] = this.#box;
    const dx = direction[0] * Math.ceil(width / KEY_STEPS_PER_IMAGE);
    const dy = direction[1] * Math.ceil(height / KEY_STEPS_PER_IMAGE);
    const [shiftX, shiftY] = [clamp(dx, -left, width - right), clamp(dy, -top, height - bottom)];
    const movedBox = [left + shiftX, top + shiftY, right + shiftX, bottom + shiftY];
    const newCorner = [clamp(right + dx, left + 1, width), clamp(bottom + dy, top + 1, height)];
    this.#commitBox(event.shiftKey ? [left, top, ...newCorner] : movedBox, KEY_DEBOUNCE_MS);
  }
}
