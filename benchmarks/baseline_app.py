"""The FastAPI baselines: a route that only reads the body, and a typical handler for a matrix."""

import numpy as np
from fastapi import FastAPI, Request
from pydantic import BaseModel

app = FastAPI()


class DecodeRequest(BaseModel):
    logits: list[list[float]]


@app.post("/bare")
async def read_body(request: Request) -> dict[str, int]:
    return {"bytes": len(await request.body())}


@app.post("/lists")
async def decode_lists(body: DecodeRequest) -> dict[str, list[int]]:
    return {"path": np.argmax(body.logits, axis=1).tolist()}


@app.get("/readyz")
async def report_readiness() -> None:
    pass
