// Parses an alphabet: a string of characters, a JSON or Python list or map, or one token per line.

const STRING_LITERAL = /"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'/g;
const COLLECTION_LITERAL =
  /^\s*(?:\w+\s*=\s*)?([[({]\s*(?:\d+\s*:\s*)?(["'])(?:\\.|(?!\2).)*\2\s*[,:\])}][^]*)/;
const TOKEN_WITH_NUMBER = /^(.*?)[ \t]+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)\s*$/;
const BLANK_TOKEN = /^[<[](pad|blank|blk|ctc[_-]?blank)[>\]]$/i;
const CONTROL_ESCAPES = { n: "\n", t: "\t", r: "\r", b: "\b", f: "\f" };

/**
 * Return {tokens, format, fieldValue}, or null if `text` is empty. `format` describes the detected
 * syntax, and `fieldValue` is the request's `alphabet` field.
 */
export function parseAlphabet(text) {
  if (text === "") return null;
  const literal = text.match(COLLECTION_LITERAL)?.[1];
  const lines = text.split(/\r?\n/).filter((line) => line.trim() || line.length === 1);
  if (!literal && lines.length < 2) {
    const characters = text.replace(/\r?\n/g, "");
    return { tokens: [...characters], format: "one per character", fieldValue: characters };
  }
  const [tokens, format] = literal ? parseLiteral(literal) : parseLines(lines);
  return { tokens, format, fieldValue: JSON.stringify(tokens) };
}

/** Parse a JSON or Python list, tuple or map. Return [tokens, format]. */
function parseLiteral(text) {
  // Each string literal is replaced by its index in `strings`, and the rest is rewritten as JSON.
  const strings = [];
  const storeString = (literal) => `"${strings.push(unescapeString(literal.slice(1, -1))) - 1}"`;
  const json = text
    .replace(STRING_LITERAL, storeString)
    .replace(/(\d+)\s*:/g, '"#$1":')
    .replace(/,?\s*[\])]\s*$/, "]")
    .replace(/,\s*}\s*$/, "}")
    .replace(/^\(/, "[");
  let collection;
  try {
    collection = JSON.parse(json);
  } catch {
    throw new Error("The alphabet starts as a list or a map, but is truncated or malformed.");
  }
  const getToken = (index) => {
    if (typeof index === "string") return strings[index];
    throw new Error(`The alphabet's tokens must be strings, but one has type ${typeof index}.`);
  };
  if (Array.isArray(collection)) return [collection.map(getToken), "from a list"];
  const parseEntry = ([key, value]) =>
    typeof value === "number"
      ? [getToken(key), value]
      : [getToken(value), strings[key] ?? key.slice(1)];
  return [sortTokensById(Object.entries(collection).map(parseEntry)), "from a map"];
}

function unescapeString(text) {
  return text.replace(/\\(x\w{2}|u\w{4}|U\w{8}|.)/g, (_, escape) =>
    escape.length > 1
      ? String.fromCodePoint(parseInt(escape.slice(1), 16))
      : (CONTROL_ESCAPES[escape] ?? escape),
  );
}

/**
 * Parse one token per line, and return [tokens, format]. A number after every token is its id, or
 * a SentencePiece score if none is positive.
 */
function parseLines(lines) {
  const pairs = lines.map((line) => line.match(TOKEN_WITH_NUMBER)?.slice(1));
  if (!pairs.every(Boolean)) return [lines.map((line) => line.trimEnd() || line), "one per line"];
  if (pairs.every(([, score]) => score <= 0)) return [pairs.map(([token]) => token), "with scores"];
  return [sortTokensById(pairs.map(([token, id]) => [token || " ", id])), "with ids"];
}

/** Return the tokens of [token, id] pairs in id order. If ids start at 1, id 0 is the blank. */
function sortTokensById(pairs) {
  const tokensById = new Map([[0, ""], ...pairs.map(([token, id]) => [Number(id), token])]);
  const tokenCount = Math.max(tokensById.size, pairs.length);
  return Array.from({ length: tokenCount }, (_, id) => {
    if (tokensById.has(id)) return tokensById.get(id);
    throw new Error(
      `The alphabet's ids must be 0 to ${tokenCount - 1}, but no token has id ${id}.`,
    );
  });
}

/**
 * Return {tokens, blank}: the token of each column, and the blank's column, for request fields that
 * the server has accepted. The tokens only label the heat map. Unlike the server, this detects no
 * word marker and keeps special tokens.
 */
export function resolveColumns({ alphabet, blank, space }, classCount) {
  const tokens = parseAlphabet(alphabet ?? "")?.tokens;
  const candidates = [
    tokens?.indexOf(""),
    tokens?.findIndex((token) => BLANK_TOKEN.test(token)),
    0,
  ];
  const blankColumn = blank
    ? (Number(blank) + classCount) % classCount
    : candidates.find((column) => column >= 0);
  // A PaddleOCR dictionary omits both the blank and the final space.
  if (tokens?.length === classCount - 2) tokens.push(" ");
  if (tokens?.length < classCount) tokens.splice(blankColumn, 0, "");
  return {
    tokens: space ? tokens?.map((token) => token.replaceAll(space, " ")) : tokens,
    blank: blankColumn,
  };
}
