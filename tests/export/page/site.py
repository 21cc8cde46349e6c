"""The service's routes over a rig, behind a path prefix as behind a proxy."""

import time
from dataclasses import replace

from streameval.runtime.http import server
from streameval.runtime.http.pages import Pages
from tests.fake_kafka import NOW

PREFIX = "/quality"


class Site:
    def __init__(self, rig, now=NOW):
        self.rig = rig
        self.publish(now)
        self._pages = Pages(lambda: self._status)
        self._port = 0
        self.open()
        self.url = f"http://127.0.0.1:{self._port}{PREFIX}/"

    def publish(self, now=NOW, age=0, **pipeline):
        status = self.rig.status(now)
        pipeline.setdefault("latest_rejects", [vars(reject) for reject in self.rig.examples])
        self._status = replace(
            status, pipeline=replace(status.pipeline, **pipeline), published=time.monotonic() - age
        )

    def open(self):
        listener = server.listen("127.0.0.1", self._port)
        self._port = listener.getsockname()[1]
        self._server = server.Server(self._respond, listener)

    def close(self):
        self._server.close()

    async def _respond(self, request):
        assert request.path.startswith(PREFIX)
        return await self._pages(replace(request, path=request.path.removeprefix(PREFIX)))
