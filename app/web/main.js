// The entry point. Connects the controls to the workspace, and the workspace to the views.

import * as api from "./api.js";
import { createHtml, getElement } from "./dom.js";
import { EXAMPLES } from "./input/examples.js";
import { bindFileEvents } from "./input/file-events.js";
import { addRecipeButtons } from "./input/recipes.js";
import { RegionSelector } from "./input/selection.js";
import { parseFiles } from "./input/sources.js";
import { Query } from "./query.js";
import { DEFAULT_VIEW } from "./requests.js";
import * as session from "./session.js";
import * as form from "./settings.js";
import { renderCurl } from "./views/curl.js";
import { addDecoderCards, renderDecoders } from "./views/decoders.js";
import { renderFindResults } from "./views/find-results.js";
import { renderFrames } from "./views/frames.js";
import { bindPageControls, renderPage } from "./views/page.js";
import { renderResult } from "./views/result.js";
import { renderErrors, renderRequestStatus } from "./views/status.js";
import { Workspace } from "./workspace.js";

const INPUT_DEBOUNCE_MS = 200;
const PATTERN_SETTINGS = ["pattern", "check", "force"];
const PANEL_RENDERERS = [
  renderPage,
  renderFindResults,
  renderResult,
  renderDecoders,
  renderFrames,
  renderCurl,
];

const workspace = new Workspace(renderWorkspace);
const regionSelector = new RegionSelector(applySelection);

let activeExample = null;
let pendingSettings = {}; // from a settings file that was opened before its matrix
let previousSettings = {}; // those that the user entered for the previous file
let models = null;
let debounceTimer;

const fileQuery = new Query(({ value, error }) => {
  getElement("input-error").textContent = error?.message ?? "";
  getElement("input-note").textContent = "";
  if (value) (value.source ? applySource : applySettingsFile)(value);
});

/** Parse and display `files`. `context` is {example, savedState}; both are optional. */
function openFiles(files, context) {
  fileQuery.run(Symbol(), async () => ({ ...(await parseFiles(files)), ...context }));
}

function openExample(example, savedState) {
  openFiles([example.createFile()], { example, savedState });
}

const getReusableSettings = () =>
  Object.entries(previousSettings).filter(([name]) => !workspace.settings[name]);

const isUserMatrix = (source) => source?.field === "logits" && !activeExample;

function applySource({ source, settings, example, savedState }) {
  previousSettings = form.clearFileSettings(activeExample?.settings);
  activeExample = example;
  form.setAxesOptions(source);
  const matrixSettings = isUserMatrix(source) ? pendingSettings : {};
  form.writeSettings(
    savedState?.settings ?? { ...example?.settings, ...matrixSettings, ...settings },
  );
  pendingSettings = {};
  session.saveFile(source.blob);
  const { pattern, check } = (workspace.settings = form.readSettings());
  workspace.selectedView =
    savedState?.selectedView ?? (pattern || check ? "pattern" : DEFAULT_VIEW);
  const isGenerated = source.isGenerated || Boolean(example);
  workspace.openSource({ ...source, isGenerated }, savedState?.pageNumber, savedState?.selection);
}

function applySettingsFile({ settings }) {
  if (isUserMatrix(workspace.source)) {
    return applySettings({ alphabet_model: "", blank: "", space: "", ...settings });
  }
  pendingSettings = settings;
  getElement("input-note").textContent =
    "The file contains matrix settings only. Open the matrix file next.";
}

/** Write `changes` to the form, then update the workspace from the form. */
function applySettings(changes = {}) {
  clearTimeout(debounceTimer);
  form.writeSettings(changes);
  const settings = form.readSettings();
  const hasNewPattern = PATTERN_SETTINGS.some(
    (name) => settings[name] !== workspace.settings[name],
  );
  workspace.update({ settings, selectedView: hasNewPattern ? "pattern" : workspace.selectedView });
}

function applySelection(selection) {
  workspace.update({ selection });
  if (selection.line) getElement("result-panel").scrollIntoView({ block: "nearest" });
}

function renderWorkspace() {
  const { source, settings, pageNumber, selection, selectedView, queries } = workspace;
  if (queries.catalog.value && models !== queries.catalog.value.models) {
    models = queries.catalog.value.models;
    form.setModelOptions(models);
    return applySettings();
  }
  renderErrors(workspace.errors);
  if (!source) return;
  session.saveState({
    name: source.name,
    example: activeExample?.title,
    settings,
    pageNumber,
    selection,
    selectedView,
  });
  EXAMPLES.forEach((example, index) =>
    getElement("examples").children[index].setAttribute("aria-pressed", example === activeExample),
  );
  const reusableNames = getReusableSettings().map(([name]) => name);
  const reuseButton = getElement("reuse-settings");
  reuseButton.hidden = reusableNames.length === 0;
  reuseButton.textContent = `Reuse the previous file's settings: ${reusableNames.join(", ")}`;
  form.renderFields(source, workspace.alphabet);
  regionSelector.render(workspace);
  for (const renderPanel of PANEL_RENDERERS) renderPanel(workspace);
}

function restoreSession() {
  const savedState = session.loadState();
  if (!savedState) return openExample(EXAMPLES[0]);
  const example = EXAMPLES.find(({ title }) => title === savedState.example);
  if (example) return openExample(example, savedState);
  const file = session.loadFile(savedState.name);
  if (file) return openFiles([file], { savedState });
  form.writeSettings(savedState.settings);
  getElement("input-note").textContent =
    `${savedState.name} was too large for session storage ` +
    `(limit: about ${session.MAX_FILE_BYTES / 1e6} MB). Open it again.`;
}

addDecoderCards();
for (const example of EXAMPLES) {
  const button = createHtml("button", { type: "button" }, example.title);
  button.addEventListener("click", () => openExample(example));
  getElement("examples").append(button);
}
for (const radio of document.getElementsByName("view"))
  radio.addEventListener("change", () => workspace.update({ selectedView: radio.value }));
bindFileEvents(openFiles);
bindPageControls(workspace, applySelection);
addRecipeButtons((find) => applySettings({ find }));
api.setStatusListener(renderRequestStatus);
form.bindInputEvents(() => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(applySettings, INPUT_DEBOUNCE_MS);
});
getElement("reuse-settings").addEventListener("click", () => {
  const reusableSettings = getReusableSettings();
  previousSettings = {};
  applySettings(Object.fromEntries(reusableSettings));
});
getElement("retry").addEventListener("click", () => workspace.retryQueries());
getElement("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setApiKey(getElement("key").value);
  workspace.retryQueries();
});

restoreSession();
workspace.update();
