// Displays the current requests as curl commands for a POSIX shell, and offers their input file.

import { hasApiKey } from "../api.js";
import { getElement } from "../dom.js";
import { bindCopyButton, downloadBlob } from "../files.js";

const quoteShellWord = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** Quote a file name for `curl -F`, where "," and ";" end the name and "-" is standard input. */
function quoteFileName(name) {
  if (name === "-") return "./-";
  return /^[\w.-]+$/.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`;
}

/** Format `request` as a command. A rendered page is piped in from its /v1/page request. */
function formatCommand({ route, input, fields }) {
  const { field, name, pageRequest } = input;
  const lines = [
    `curl -sS ${quoteShellWord(new URL(route, document.baseURI).href)}`,
    ...(hasApiKey() ? ['-H "Authorization: Bearer $CTCD_API_KEY"'] : []),
    `-F ${quoteShellWord(`${field}=@${pageRequest ? "-" : quoteFileName(name)}`)}`,
    // -F would treat a value that starts with "@" or "<" as a file name.
    ...Object.entries(fields).map((entry) => `--form-string ${quoteShellWord(entry.join("="))}`),
  ];
  return (pageRequest ? `${formatCommand(pageRequest)} |\n` : "") + lines.join(" \\\n  ");
}

let inputFile = null;

export function renderCurl({ source, input, requests, activeView }) {
  const documentRequest = requests.find || (!getElement("text-pane").hidden && requests.document);
  const viewRequest = requests[activeView];
  for (const [id, request] of Object.entries({ "page-curl": documentRequest, curl: viewRequest })) {
    const element = getElement(id);
    const command = request ? formatCommand(request) : "";
    element.parentElement.hidden = !request;
    if (element.textContent !== command) element.textContent = command;
  }
  getElement("curl-panel").hidden = !documentRequest && !viewRequest;
  inputFile = source.field === "image" ? source : input;
  getElement("download").textContent = `Save ${inputFile?.name}`;
  getElement("generated-note").hidden = !inputFile?.isGenerated;
}

getElement("download").addEventListener("click", () =>
  downloadBlob(inputFile.blob, inputFile.name),
);
for (const id of ["page-curl", "curl"])
  bindCopyButton(getElement(`copy-${id}`), () => getElement(id).textContent);
