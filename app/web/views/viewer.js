// The zoomable image viewer. At zoom 1 the image fills the viewport's width, except that a small
// image is enlarged by a limited amount.

import { getElement, setAttributes } from "../dom.js";
import { clamp } from "../numbers.js";

const ZOOM_STEP = 1.5;
const MIN_ZOOM = 0.05;
const MAX_ZOOM = 16;

const viewport = getElement("viewport");
const viewer = getElement("viewer");

let currentImage = null;
let zoom = 1;

/** Set the zoom, and keep the point under `pointer`, or else the viewport's center, fixed. */
function setZoom(requestedZoom, pointer) {
  const viewportRect = viewport.getBoundingClientRect();
  const oldRect = viewer.getBoundingClientRect();
  const x = pointer?.clientX ?? viewportRect.left + viewportRect.width / 2;
  const y = pointer?.clientY ?? viewportRect.top + viewportRect.height / 2;
  zoom = clamp(requestedZoom, MIN_ZOOM, MAX_ZOOM);
  viewer.style.setProperty("--zoom", zoom);
  viewer.classList.toggle("zoomed", zoom > 1);
  const newRect = viewer.getBoundingClientRect();
  const scale = newRect.width / oldRect.width;
  viewport.scrollBy(
    newRect.left + (x - oldRect.left) * scale - x,
    newRect.top + (y - oldRect.top) * scale - y,
  );
}

export function renderImage(image) {
  if (image === currentImage) return;
  currentImage = image;
  viewport.hidden = getElement("zoom").hidden = !image;
  if (!image) return;
  const { url, width, height } = image;
  viewer.setAttribute("viewBox", `0 0 ${width} ${height}`);
  viewer.style.setProperty("--image-width", width);
  setAttributes(getElement("image"), { href: url, width, height });
  setZoom(1);
  viewport.scrollTo(0, 0);
}

/** Center `points`, [x, y] pairs in image pixels, on each axis on which they are out of view. */
export function scrollToPoints(points) {
  const viewportRect = viewport.getBoundingClientRect();
  const imageRect = viewer.getBoundingClientRect();
  const computeOffset = (axis, startEdge, endEdge) => {
    const positions = points.map(
      (point) => imageRect[startEdge] + (point[axis] * imageRect.width) / currentImage.width,
    );
    const [min, max] = [Math.min(...positions), Math.max(...positions)];
    const [start, end] = [viewportRect[startEdge], viewportRect[endEdge]];
    return min >= start && max <= end ? 0 : (min + max - start - end) / 2;
  };
  viewport.scrollBy(computeOffset(0, "left", "right"), computeOffset(1, "top", "bottom"));
}

getElement("zoom-in").addEventListener("click", () => setZoom(zoom * ZOOM_STEP));
getElement("zoom-out").addEventListener("click", () => setZoom(zoom / ZOOM_STEP));
getElement("zoom-fit").addEventListener("click", () => setZoom(1));
viewport.addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return; // a touchpad pinch also sets ctrlKey
  event.preventDefault();
  setZoom(zoom * Math.exp(clamp(-event.deltaY, -30, 30) / 100), event);
});
