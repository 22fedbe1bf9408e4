// Displays the selected region of the image, enlarged and deskewed.

import { createSvg, getElement } from "../dom.js";
import { createResultOverlays, getBoxCorners } from "./overlays.js";

const preview = getElement("crop-preview");

let lastRendered = {};

export function renderCropPreview(image, selection, result) {
  const quad = image && (selection.line?.quad ?? (selection.box && getBoxCorners(selection.box)));
  preview.toggleAttribute("hidden", !quad);
  if (!quad || (lastRendered.selection === selection && lastRendered.result === result)) return;
  lastRendered = { selection, result };
  const [[x, y], [rightX, rightY], , [bottomX, bottomY]] = quad;
  const width = Math.hypot(rightX - x, rightY - y);
  const height = Math.hypot(bottomX - x, bottomY - y);
  const degrees = (Math.atan2(rightY - y, rightX - x) * 180) / Math.PI;
  preview.setAttribute("viewBox", `0 0 ${width} ${height}`);
  preview.style.setProperty("--aspect-ratio", width / height);
  preview.style.setProperty("--line-count", Math.min(result?.lines?.length || 1, 4));
  preview.replaceChildren(
    createSvg(
      "g",
      { transform: `rotate(${-degrees}) translate(${-x} ${-y})` },
      createSvg("image", { href: image.url, width: image.width, height: image.height }),
      createResultOverlays(result),
    ),
  );
}
