// Calls every route through the generated types, and prints one value of each response by path.

import { readFileSync } from "node:fs";
import createClient from "openapi-fetch";
import type { paths } from "./schema.d.ts";

const [baseUrl, imagePath] = process.argv.slice(2);
const { GET, POST } = createClient<paths>({ baseUrl });
const image = readFileSync(imagePath).toString("base64");
const matrix = {
  logits: [
    [0.1, 0.9],
    [0.9, 0.1],
  ],
  alphabet: "_a",
};

async function getData<Data>(call: Promise<{ data?: Data; error?: unknown }>): Promise<Data> {
  const { data, error } = await call;
  if (data === undefined) throw new Error(JSON.stringify(error));
  return data;
}

// Routes that also offer text or a file are typed as a union with `string`.
function expectJson<Data>(data: Data): Exclude<Data, string> {
  if (typeof data === "string") throw new Error(`Expected JSON, got ${data}`);
  return data as Exclude<Data, string>;
}

function getFirst<Result extends object>(batch: { results: Result[] }) {
  const [result] = batch.results;
  if ("detail" in result) throw new Error(JSON.stringify(result));
  return result as Exclude<Result, { detail: string }>;
}

function getMagic(file: ArrayBuffer): string {
  return Buffer.from(file).toString("latin1", 1, 4);
}

// Never called: the compiler must reject these bodies, which it would not if they were `any`.
export function sendInvalidBodies() {
  // @ts-expect-error beam_width is a number
  POST("/v1/decode", { body: { ...matrix, beam_width: "wide" } });
  // @ts-expect-error image is required
  POST("/v1/recognize", { body: { layout: "line" } });
  // @ts-expect-error a pattern is a string
  POST("/v1/document", { body: { image, find: { code: { pattern: 1 } } } });
}

const find = { code: { pattern: "A", ignore_case: true } };
const labeled = { ...matrix, label: "a" };
const binary = { body: { image }, parseAs: "arrayBuffer" } as const;
const builtin = { params: { path: { name: "builtin" } } };
const values: Record<keyof paths, unknown> = {
  "/v1/decode": (await getData(POST("/v1/decode", { body: { ...matrix, find } }))).found?.code[0]
    .text,
  "/v1/decode/batch": getFirst(
    await getData(POST("/v1/decode/batch", { body: { items: [matrix], decoder: "greedy" } })),
  ).decoder,
  "/v1/recognize": (await getData(POST("/v1/recognize", { body: { image } }))).text,
  "/v1/recognize/batch": getFirst(
    await getData(POST("/v1/recognize/batch", { body: { items: [{ image }] } })),
  ).text,
  "/v1/document": expectJson(await getData(POST("/v1/document", { body: { image } }))).pages[0]
    .text,
  "/v1/loss": expectJson(await getData(POST("/v1/loss", { body: labeled }))).feasible,
  "/v1/loss/batch": getFirst(await getData(POST("/v1/loss/batch", { body: { items: [labeled] } })))
    .feasible,
  "/v1/logits": getMagic(await getData(POST("/v1/logits", binary))),
  "/v1/page": getMagic(await getData(POST("/v1/page", binary))),
  "/v1/models": (await getData(GET("/v1/models"))).models[1].name,
  "/v1/models/{name}": (await getData(GET("/v1/models/{name}", builtin))).blank,
  "/healthz": (await getData(GET("/healthz"))).status,
  "/readyz": (await getData(GET("/readyz"))).status,
  "/metrics": (await getData(GET("/metrics", { parseAs: "text" }))).includes("ctcd_"),
};
console.log(JSON.stringify(values));
