// Loads a page of a source as an image in the server's coordinate system.

import * as api from "../api.js";

/** Return {url, width, height, pageCount, input}. `input` is the file for /v1/recognize. */
export async function loadImage(source, pageNumber, signal) {
  const image = source.isPngOrJpeg && (await decodeImage(source.blob).catch(() => null));
  if (image) return { ...image, pageCount: 1, input: source };
  const request = { route: "v1/page", input: source, fields: { page: pageNumber } };
  const { blob, headers } = await api.postForm(request, signal);
  const pageCount = Number(headers.get("x-page-count"));
  // Only /v1/document accepts PDF and multi-page files, so other routes receive the rendered page.
  const renderedPage = { ...source, id: `${source.id} ${pageNumber}`, blob, pageRequest: request };
  const input = source.isPdf || pageCount > 1 ? renderedPage : source;
  return { ...(await decodeImage(blob)), pageCount, input };
}

function decodeImage(blob) {
  const url = URL.createObjectURL(blob);
  return new Promise((resolve, reject) => {
    const image = Object.assign(new Image(), { src: url });
    image.onload = () => resolve({ url, width: image.naturalWidth, height: image.naturalHeight });
    image.onerror = () => reject(new Error("The image is too large for this browser to decode."));
  });
}
