// The settings form.

import { createHtml, getElement } from "./dom.js";
import { AXIS_ORDERS } from "./input/matrices.js";
import { formatCount } from "./numbers.js";

const PERSISTENT_SETTINGS = ["model", "beam_width", "n_best"]; // all others apply to one file
const AXIS_NAMES = { N: "items", T: "frames", V: "classes" };

const form = getElement("settings");
const fields = [...form.elements].filter((field) => field.name);

// A <select> discards a value that has no <option> yet, so values are also stored here.
const requestedValues = {};

export function readSettings() {
  const getValue = (field) => (field.type === "checkbox" && !field.checked ? "" : field.value);
  return Object.fromEntries(fields.map((field) => [field.name, getValue(field)]));
}

export function writeSettings(values) {
  for (const field of fields.filter(({ name }) => name in values)) {
    if (field.type === "checkbox") field.checked = Boolean(values[field.name]);
    else field.value = requestedValues[field.name] = values[field.name];
  }
}

/** Clear the per-file settings and `exampleSettings`. Return the cleared values of the user. */
export function clearFileSettings(exampleSettings = {}) {
  const isFromExample = ([name, value]) => exampleSettings[name] === value;
  const cleared = Object.entries(readSettings()).filter(
    ([name, value]) =>
      value && (!PERSISTENT_SETTINGS.includes(name) || isFromExample([name, value])),
  );
  writeSettings(Object.fromEntries(cleared.map(([name]) => [name, ""])));
  return Object.fromEntries(cleared.filter((entry) => !isFromExample(entry)));
}

/** Fill the <select> called `name` from `options`, a list of [value, text]. */
function setOptions(name, options, defaultValue = "") {
  const select = form.elements.namedItem(name);
  select.replaceChildren(...options.map(([value, text]) => createHtml("option", { value }, text)));
  const isAvailable = options.some(([value]) => value === requestedValues[name]);
  select.value = isAvailable ? requestedValues[name] : defaultValue;
}

export function setModelOptions(models) {
  const options = models.map(({ name, classes }) => [
    name,
    `${name} (${formatCount(classes)} classes)`,
  ]);
  setOptions("model", options, models.find((model) => model.default)?.name);
  setOptions("alphabet_model", [["", "the field below"], ...options]);
}

export function setAxesOptions({ array }) {
  const createOption = (axes) => [axes, [...axes].map((axis) => AXIS_NAMES[axis]).join(" × ")];
  setOptions("axes", [["", "auto"], ...(AXIS_ORDERS[array?.shape.length] ?? []).map(createOption)]);
}

/** Show only the fields that apply to the source. */
export function renderFields({ field, array }, alphabet) {
  getElement("model-field").hidden = field !== "image";
  getElement("matrix-fields").hidden = field === "image";
  getElement("item-field").hidden = array?.shape.length !== 3;
  getElement("alphabet-fields").hidden = form.elements.alphabet_model.value !== "";
  getElement("alphabet-note").textContent = alphabet
    ? `${formatCount(alphabet.tokens.length)} tokens, ${alphabet.format}`
    : "Characters, a list, a vocab.json or one token per line";
}

export function bindInputEvents(onInput) {
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const field of fields) {
    field.addEventListener("input", () => {
      requestedValues[field.name] = field.value;
      onInput();
    });
  }
}
