// Parses input files into a `source` (an image or a matrix), matrix `settings`, or both.
// A source is {id, field, name, blob}. An invalid one is still sent, so that the server's error
// message is displayed.

import { removeExtension } from "../files.js";
import { createMatrix, encodeNpy, isNpy, parseNpy } from "./npy.js";

const MATRIX_SETTINGS = ["alphabet", "blank", "space", "kind", "length", "label"];
const EXAMPLE_MATRIX = "[[0.6, 0.4], [0.1, 0.9]]";

let lastSourceId = 0;

/** Return {source, settings} for at most one image or matrix and any number of settings files. */
export async function parseFiles(files) {
  const results = await Promise.all(files.map(parseFile));
  const sources = results.map(({ source }) => source).filter(Boolean);
  if (sources.length > 1)
    throw new Error(`Expected one image or matrix at a time, but received ${sources.length}.`);
  const settings = Object.assign({}, ...results.map((result) => result.settings));
  return { source: sources[0], settings };
}

async function parseFile(file) {
  // The contents are copied, since a browser cannot upload a file that has changed on disk.
  const buffer = await file.arrayBuffer();
  const { name } = file;
  const header = new TextDecoder().decode(buffer.slice(0, 4096));
  if (isNpy(buffer) || /\.npy$/i.test(name)) return { source: createMatrixSource(buffer, name) };
  if (/\.(npz|pt|pth|pkl|safetensors|csv)$/i.test(name)) {
    const extension = name.split(".").at(-1);
    throw new Error(
      `.${extension} files are unsupported. Save the matrix as .npy with numpy.save.`,
    );
  }
  if (/\.(txt|vocab)$/i.test(name)) return { settings: { alphabet: await file.text() } };
  if (/^\s*[[{]/.test(header)) return parseJsonFile(await file.text(), name);
  // Browsers apply EXIF orientation consistently only to PNG and JPEG. The server renders the rest.
  const isPngOrJpeg = /^\uFFFD(PNG|\uFFFD{2})/.test(header);
  const isPdf = !isPngOrJpeg && header.includes("%PDF-");
  return { source: { ...createSource("image", buffer, name), isPngOrJpeg, isPdf } };
}

function createSource(field, buffer, name) {
  return { id: ++lastSourceId, field, name, blob: new Blob([buffer]) };
}

function createMatrixSource(buffer, name) {
  return { ...createSource("logits", buffer, name), array: parseNpy(buffer) };
}

/** Parse nested lists, a /v1/decode request body with or without `logits`, or a vocabulary. */
function parseJsonFile(text, name) {
  const json = parseJson(text);
  const body = Array.isArray(json) && typeof json[0] !== "string" ? { logits: json } : json;
  if (!Array.isArray(body.logits) && !/string|object/.test(typeof body.alphabet)) {
    const valueTypes = new Set(Object.values(json).map((value) => typeof value));
    if (valueTypes.size === 1 && !valueTypes.has("object")) return { settings: { alphabet: text } };
    throw new Error(
      "The JSON must be a matrix, a vocabulary, or an object with 'logits' or 'alphabet'.",
    );
  }
  const serializeValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const providedKeys = MATRIX_SETTINGS.filter((key) => body[key] != null);
  const settings = Object.fromEntries(providedKeys.map((key) => [key, serializeValue(body[key])]));
  if (!body.logits) return { settings };
  const buffer = encodeNpy(createMatrix(extractRows(body.logits)));
  const source = createMatrixSource(buffer, `${removeExtension(name)}.npy`);
  return { source: { ...source, isGenerated: true }, settings };
}

function parseJson(text) {
  // Python serializes log(0) as -Infinity, which is not valid JSON. Strings are left unchanged.
  const strictText = text.replace(/"(?:[^"\\]|\\.)*"|-Infinity/g, (match) =>
    match[0] === '"' ? match : "-1e999",
  );
  try {
    return JSON.parse(strictText);
  } catch {
    throw new Error(`The input is not valid JSON. Expected a matrix such as ${EXAMPLE_MATRIX}.`);
  }
}

/** Validate `logits`, a matrix or a batch of one matrix, and return its rows. */
function extractRows(logits) {
  const isBatch = Array.isArray(logits[0]?.[0]);
  if (isBatch && logits.length > 1) {
    throw new Error(
      `The JSON is a batch of ${logits.length} matrices. Provide one matrix, or a .npy file.`,
    );
  }
  const rows = isBatch ? logits[0] : logits;
  if (!Array.isArray(rows[0]) || rows[0].length === 0)
    throw new Error(`A matrix must be a list of non-empty rows, such as ${EXAMPLE_MATRIX}.`);
  const classCount = rows[0].length;
  const isValidRow = (row) =>
    Array.isArray(row) &&
    row.length === classCount &&
    row.every((value) => typeof value === "number");
  const invalidIndex = rows.findIndex((row) => !isValidRow(row));
  if (invalidIndex >= 0)
    throw new Error(`Row ${invalidIndex} is not a list of ${classCount} numbers.`);
  return rows;
}
