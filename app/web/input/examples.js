// Example inputs, generated in the browser.

import { decodeBase64 } from "../files.js";
import { createMatrix, encodeNpy } from "./npy.js";
import { RECIPES, formatFindFields } from "./recipes.js";

const SANS_FONTS = "Arial, Helvetica, sans-serif";
const MONOSPACE_FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace";

/** Return a generator of numbers in (0, 1) with a fixed seed (Park-Miller). */
function createRandom() {
  let state = 20240229;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

/** Render centered lines of text to a PNG file. `noise` is peak-to-peak, in gray levels. */
function createImageFile(name, { size, background, foreground, font, lines, noise = 0 }) {
  const canvas = Object.assign(document.createElement("canvas"), {
    width: size[0],
    height: size[1],
  });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = background;
  context.fillRect(0, 0, ...size);
  Object.assign(context, {
    fillStyle: foreground,
    font,
    textAlign: "center",
    textBaseline: "middle",
  });
  lines.forEach((line, index) => {
    const y = (size[1] * (index + 1)) / (lines.length + 1) + 2;
    context.fillText(line, size[0] / 2, y, size[0] - 16);
  });
  const random = createRandom();
  const image = context.getImageData(0, 0, ...size);
  for (let offset = 0; noise && offset < image.data.length; offset += 4) {
    const delta = (random() - 0.5) * noise;
    for (const channel of [0, 1, 2]) image.data[offset + channel] += delta;
  }
  context.putImageData(image, 0, 0);
  // `toBlob` would wait until the browser is idle.
  return new File([decodeBase64(canvas.toDataURL("image/png").split(",")[1])], name);
}

const createNpyFile = (name, rows) => new File([encodeNpy(createMatrix(rows))], name);

const SPEECH_ALPHABET = "_|abcdefghijklmnopqrstuvwxyz";

/** Simulate a speech model: one peak per letter, of which 10% have a competing token. */
function generateSpeechLogits(sentence, frameCount) {
  const random = createRandom();
  const rows = [];
  const addFrame = (peakId) => {
    rows.push(Array.from(SPEECH_ALPHABET, (_, id) => 2 * random() + (id === peakId ? 11 : 0)));
  };
  for (let index = 0; rows.length < frameCount; index++) {
    const id = SPEECH_ALPHABET.indexOf(sentence[index % sentence.length]);
    addFrame(id);
    if (random() < 0.1) rows.at(-1)[2 + Math.floor(26 * random())] += 9.5;
    if (random() < 0.4) addFrame(id);
    for (let blankCount = 1 + Math.floor(9 * random()); blankCount > 0; blankCount--) addFrame(0);
  }
  return rows.slice(0, frameCount);
}

export const EXAMPLES = [
  {
    title: "A receipt",
    settings: { find: formatFindFields({ date: RECIPES.date, total: RECIPES.total }) },
    createFile: () =>
      createImageFile("receipt.png", {
        size: [560, 440],
        background: "#fbfaf6",
        foreground: "#33333b",
        font: `24px ${MONOSPACE_FONTS}`,
        lines: [
          "THE CORNER BAKERY",
          "12 Harbour Street",
          "22/12/2026 08:41   Till 2",
          "Rye loaf, sliced     4.20",
          "Two almond buns      5.60",
          "Flat white           3.10",
          "TOTAL 12.90",
          "Voucher K7-I5lS",
          "Thank you, come again!",
        ],
        noise: 14,
      }),
  },
  {
    title: "A line",
    settings: { label: "Hello from the moon" },
    createFile: () =>
      createImageFile("line.png", {
        size: [460, 60],
        background: "#fbf8f1",
        foreground: "#26221c",
        font: "40px Georgia, serif",
        lines: ["Hello from the moon"],
      }),
  },
  {
    title: "O or zero?",
    settings: { pattern: String.raw`[A-Z]{2}\d{2} ?[A-Z]{3}` },
    createFile: () =>
      createImageFile("plate.png", {
        size: [300, 70],
        background: "#f7cf3c",
        foreground: "#1b1b1b",
        font: `bold 52px ${SANS_FONTS}`,
        lines: ["KD5O BXR"],
        noise: 16,
      }),
  },
  {
    title: "Faded print",
    settings: { label: "Invoice 10385" },
    createFile: () =>
      createImageFile("faded.png", {
        size: [104, 18],
        background: "#d9d4c7",
        foreground: "#7c786e",
        font: `14px ${SANS_FONTS}`,
        lines: ["Invoice 10385"],
        noise: 70,
      }),
  },
  {
    title: "A wrong digit",
    settings: { pattern: String.raw`\d{16}`, check: "luhn", ignore: " -" },
    createFile: () =>
      createImageFile("card.png", {
        size: [520, 64],
        background: "#dfe7f2",
        foreground: "#1d2a3d",
        font: `38px ${SANS_FONTS}`,
        lines: ["4539 1488 0343 6468"],
      }),
  },
  {
    title: "Textbook matrix",
    settings: { alphabet: "_ab", beam_width: "3", label: "ab" },
    createFile: () =>
      createNpyFile("textbook.npy", [
        [0.25, 0.4, 0.35],
        [0.4, 0.35, 0.25],
        [0.1, 0.5, 0.4],
      ]),
  },
  {
    title: "2,000 frames",
    settings: { alphabet: SPEECH_ALPHABET, space: "|" },
    createFile: () =>
      createNpyFile(
        "speech.npy",
        generateSpeechLogits("many|paths|spell|one|text|and|their|sum|is|its|score|", 2000),
      ),
  },
];
