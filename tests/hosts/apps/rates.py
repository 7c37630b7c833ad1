"""A FastAPI service whose loader uses aiohttp, which runs only on asyncio."""

import contextlib
import os

import aiohttp
from fastapi import FastAPI, Request

import statesman_actors as sa


async def fetch_rate(load: sa.LoadContext[float]) -> float:
    async with load.deps.get(f"/{load.partition}") as response:
        return float(await response.text())


rate = sa.State("rate", float, partitioned=True, loader=fetch_rate)
hasty = sa.State(
    "hasty", float, partitioned=True, loader=fetch_rate, refresh=sa.Refresh(timeout=0.5)
)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI):
    provider = sa.SQLiteProvider("rates.db")
    async with (
        aiohttp.ClientSession(os.environ["SOURCE"]) as session,
        sa.open_root("rates", [rate, hasty], provider, deps=session) as root,
    ):
        yield {"root": root}


app = FastAPI(lifespan=lifespan)


@app.get("/rates/{name}")
async def read(name: str, request: Request) -> float:
    return (await request.state.root.handle(rate, name).get(sa.Read.FRESH)).value


@app.get("/faults/{name}")
async def fault(name: str, request: Request) -> str:
    return (await request.state.root.handle(hasty, name).get()).error.type


@app.get("/worker")
async def worker() -> dict[str, int]:
    return {"pid": os.getpid()}
