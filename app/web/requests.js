// Builds the API requests for an input and the settings.
// Every image request names its model, so that all of them decode the same matrix.

export const DECODERS = {
  greedy: { title: "Greedy", description: "The best token of each frame" },
  beam: { title: "Beam", description: "The best paths" },
  prefix_beam: { title: "Prefix beam", description: "Paths summed by text" },
  exact: { title: "Exact", description: "Searches for the optimum" },
};

export const VIEWS = [...Object.keys(DECODERS), "pattern", "label"];
export const DEFAULT_VIEW = "prefix_beam";

const DEFAULT_BEAM_WIDTH = 16;

/** Build a request without the fields whose value is empty. */
function buildRequest(route, input, fields) {
  const nonEmptyFields = Object.entries(fields).filter(([, value]) => value);
  return { route, input, fields: Object.fromEntries(nonEmptyFields) };
}

/** Convert the Find field, a JSON object or a single pattern, to the `find` option. */
export const buildFindOption = (text) =>
  /^\s*\{/.test(text) ? text.trim() : text.trim() && JSON.stringify({ field: text.trim() });

/** Build a separate request for `find`, so that an incomplete pattern does not hide the text. */
function buildFindRequest(route, input, fields, settings) {
  const find = buildFindOption(settings.find);
  return find && buildRequest(route, input, { ...fields, find });
}

export function buildPageRequests(source, settings, pageNumber) {
  const fields = { model: settings.model, pages: pageNumber };
  return {
    document: buildRequest("v1/document", source, fields),
    find: buildFindRequest("v1/document", source, fields, settings),
  };
}

/** Build the requests for a selection: {box}, {line}, or {} for the whole image. */
export function buildImageRequests(input, settings, { box, line }) {
  const region = (box ?? line?.quad)?.flat().join(",");
  const fields = { model: settings.model, region, layout: line && "line" };
  return {
    ...buildViewRequests("v1/recognize", input, fields, settings),
    logits: buildRequest("v1/logits", input, fields),
  };
}

export function buildMatrixRequests(input, settings, alphabet) {
  const { alphabet_model: model, blank, space, kind, length } = settings;
  const fields = { ...(model ? { model } : { alphabet, blank, space }), kind, length };
  return {
    ...buildViewRequests("v1/decode", input, fields, settings),
    find: buildFindRequest("v1/decode", input, fields, settings),
  };
}

/** Build a request for each of `VIEWS`. The entry of a view whose settings are empty is falsy. */
function buildViewRequests(route, input, inputFields, settings) {
  const { beam_width, pattern, check, force, label, ignore, ignore_case } = settings;
  const confusableGroups = settings.confusable.split(/\s+/).filter(Boolean);
  const confusable = confusableGroups.length && JSON.stringify(confusableGroups);
  const fields = { ...inputFields, ignore, ignore_case, confusable };
  const buildDecodeRequest = (options) => buildRequest(route, input, { ...fields, ...options });
  const beamWidth = Number(beam_width || DEFAULT_BEAM_WIDTH);
  const n_best = Number(settings.n_best) > beamWidth ? beamWidth : settings.n_best;
  const beamOptions = { beam_width, n_best };
  return {
    greedy: buildDecodeRequest({ decoder: "greedy" }),
    beam: buildDecodeRequest({ decoder: "beam", ...beamOptions }),
    prefix_beam: buildDecodeRequest({ decoder: "prefix_beam", ...beamOptions }),
    exact: buildDecodeRequest({ decoder: "exact" }),
    pattern: (pattern || check) && buildDecodeRequest({ ...beamOptions, pattern, check, force }),
    label: label && buildRequest("v1/loss", input, { ...fields, label }),
  };
}
