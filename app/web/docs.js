// Configures Swagger UI so that every request succeeds with its prefilled values.

import { decodeBase64 } from "./files.js";
import { createMatrix, encodeNpy } from "./input/npy.js";

const JSON_TYPE = "application/json";
const FORM_TYPE = "multipart/form-data";
const NPY_TYPE = "application/x-npy";
const FILE_FIELDS = ["logits", "image"];

const spec = await (await fetch("openapi.json")).json();

function getExample(path) {
  const { example } = spec.paths[path].post.requestBody.content[JSON_TYPE];
  return example.items?.[0] ?? example;
}

/**
 * Reduce the form's schema to the file fields and `label`. Swagger UI sends every form field,
 * so options are set as query parameters.
 */
function simplifyFormSchema(path, operation) {
  const { label } = getExample(path);
  const form = operation.requestBody.content[FORM_TYPE];
  const { properties } = spec.components.schemas[form.schema.$ref.split("/").pop()];
  const fields = Object.entries(properties).filter(([name]) => FILE_FIELDS.includes(name));
  if (label) fields.push(["label", { ...properties.label, example: label }]);
  form.schema = { type: "object", properties: Object.fromEntries(fields) };
  operation.requestBody.required = false;
  operation.description += " If no file is selected, this page sends a small example file.";
}

/** Return {file, options}: an example file for `fileField`, and the options that it requires. */
function createExampleUpload(path, fileField) {
  const { logits, alphabet, label } = getExample(path);
  if (fileField === "logits") {
    const matrix = createMatrix(logits);
    const shape = [...(path.endsWith("/batch") ? [1] : []), matrix.frameCount, matrix.classCount];
    const file = new File([encodeNpy(matrix, shape)], "m.npy", { type: NPY_TYPE });
    return { file, options: { alphabet, label } };
  }
  const png = decodeBase64(getExample("/v1/recognize").image);
  return { file: new File([png], "line.png", { type: "image/png" }), options: { label } };
}

/** Drop empty form fields, and attach an example file to an upload that has no file. */
function attachExampleFile(request) {
  const url = new URL(request.url, document.baseURI);
  const path = url.pathname.match(/\/v1\/\w+(\/batch)?$/)?.[0];
  const { body, headers } = request;
  const contentType = headers["Content-Type"];
  if (request.method !== "POST" || body instanceof Blob) return request;
  if (typeof body === "string" && contentType === JSON_TYPE) return request;

  const isForm = body instanceof FormData;
  const hasValue = ([name, value]) => (FILE_FIELDS.includes(name) ? value instanceof File : value);
  const form = (request.body = new FormData());
  for (const entry of isForm ? body : []) if (hasValue(entry)) form.append(...entry);
  if (FILE_FIELDS.some((name) => form.has(name))) return request;

  const isMatrix = getExample(path).logits && !contentType?.startsWith("image/");
  const fileField = isMatrix ? "logits" : "image";
  const { file, options } = createExampleUpload(path, fileField);
  for (const [name, value] of Object.entries(options)) {
    if (value && !form.has(name) && !url.searchParams.has(name)) url.searchParams.set(name, value);
  }
  form.append(fileField, file);
  if (isForm) return { ...request, url: url.href };
  return {
    ...request,
    url: url.href,
    body: file,
    headers: { ...headers, "Content-Type": file.type },
  };
}

/** Mark a .npy response as an attachment; Swagger UI would otherwise display it as text. */
function markNpyAsAttachment(response) {
  if (response.headers["content-type"] === NPY_TYPE)
    response.headers["content-disposition"] = 'attachment; filename="matrix.npy"';
  return response;
}

for (const [path, { post }] of Object.entries(spec.paths)) if (post) simplifyFormSchema(path, post);
const isDarkMode = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDarkMode);
SwaggerUIBundle({
  spec,
  dom_id: "#reference",
  deepLinking: true,
  validatorUrl: null,
  requestInterceptor: attachExampleFile,
  responseInterceptor: markNpyAsAttachment,
});
