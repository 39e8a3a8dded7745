"""Carries one WebSocket's messages to a thread of its own, and the replies back."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from vsr_sdk.serving.backlog import Backlog
from vsr_sdk.serving.limits import Limits
from vsr_sdk.serving.protocol import catch_up, respond
from vsr_sdk.serving.session import Session
from vsr_sdk.serving.users import Users


class Connection:
    def __init__(self, socket: ServerConnection, users: Users, limits: Limits) -> None:
        self._socket, self._session, self._limits = socket, Session(users), limits
        self._backlog, self._changed, self._is_open = Backlog(limits), asyncio.Condition(), True

    async def run(self, stopping: asyncio.Event) -> None:
        receiving = asyncio.create_task(self._receive())
        try:
            with ThreadPoolExecutor(1) as thread:
                while await self._goes_on() and not stopping.is_set():
                    if self._backlog:
                        await self._work(thread)
                    else:
                        await self._send(await asyncio.wrap_future(thread.submit(catch_up, self._session)))
        finally:
            receiving.cancel()

    async def _receive(self) -> None:
        with suppress(ConnectionClosed):
            async for data in self._socket:
                async with self._changed:
                    self._backlog.put(data, monotonic())
                    self._changed.notify_all()
                    await self._changed.wait_for(lambda: not self._backlog.is_full)
        async with self._changed:
            self._is_open = False
            self._changed.notify_all()

    async def _goes_on(self) -> bool:
        """Waits for a message, or until it is time to catch up without one."""
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._next_event(), self._limits.sweep_seconds)
        return bool(self._backlog) or self._is_open

    async def _next_event(self) -> None:
        async with self._changed:
            self._changed.notify_all()
            await self._changed.wait_for(lambda: self._backlog or not self._is_open)

    async def _work(self, thread: ThreadPoolExecutor) -> None:
        if dropped := self._backlog.drop_late_frames(monotonic()):
            await self._send([json.dumps({"kind": "frames dropped", "count": dropped})])
            return
        message, delay = self._backlog.take(monotonic())
        # A client that has gone needs no reading, but its last correction still counts.
        if self._is_open or isinstance(message, str):
            await asyncio.sleep(delay)
            work = thread.submit(respond, self._session, message, self._limits.op_characters)
            await self._send(await asyncio.wrap_future(work))

    async def _send(self, replies: list[str]) -> None:
        with suppress(ConnectionClosed):
            for reply in replies:
                try:
                    await asyncio.wait_for(self._socket.send(reply), self._limits.send_seconds)
                except asyncio.TimeoutError:
                    self._socket.transport.abort()
