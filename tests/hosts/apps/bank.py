"""The manual's FastAPI program, which the test saves as `app.py`, and ways to look inside it."""

import os

import app as manual
from fastapi import Request

manual.STREAM_SECONDS = float(os.environ["STREAM_SECONDS"])
app = manual.app


@app.get("/worker")
async def worker(request: Request) -> dict[str, int]:
    return {"pid": os.getpid(), "subscribers": request.state.root.statistics().subscribers}
