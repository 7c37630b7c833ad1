"""A Flask service that opens a portal as it is imported, and leaves closing it to the exit."""

import os
import pathlib

import flask

import statesman_actors as sa


class Provider(sa.SQLiteProvider):
    async def close(self):
        await super().close()
        pathlib.Path(f"closed.{os.getpid()}").touch()


visits = sa.State("visits", int, partitioned=True, initial=0)
opening = sa.open_portal("site", [visits], Provider("site.db"))
portal = opening.__enter__()
app = flask.Flask(__name__)


@app.post("/visits/<page>")
def visit(page):
    counted = portal.call(portal.root.handle(visits, page).update, lambda count: count + 1)
    return flask.jsonify(counted.value)


@app.get("/visits/<page>/events")
def events(page):
    changes = portal.iterate(portal.root.handle(visits, page).watch())
    lines = (f"data: {snapshot.value}\n\n" for snapshot in changes)
    return flask.Response(lines, mimetype="text/event-stream")


@app.get("/worker")
def worker():
    return {"pid": os.getpid(), "subscribers": portal.root.statistics().subscribers}
