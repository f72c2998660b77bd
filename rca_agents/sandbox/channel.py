"""The host's end of the Jupyter protocol.

It takes jupyter_client's session but not its clients, which run an event loop, accept messages of
any size, and cannot also wait on the kernel's output pipe.
"""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import zmq
from jupyter_client.session import Session

from rca_agents.sandbox import limits
from rca_agents.sandbox.process import Ending, KernelProcess
from rca_agents.sandbox.transcript import Transcript

_TICK_MILLISECONDS = 20
"""How soon a wait notices that the kernel has ended or that time is up."""
_QUEUED_MESSAGES = 8
_DYING_SECONDS = 2.0
"""A kernel's connections close a little before its exit code, the better reason, is known."""
_PIPE_BYTES = limits.MIB
"""The most that a pipe can hold, so one read gets all that was written before it."""


class Channel:
    def __init__(self, process: KernelProcess) -> None:
        self._process = process
        self._session = Session(key=process.key.encode(), username="rca")
        self._request, self._answered = "", False
        self._context = zmq.Context()
        self._poller = zmq.Poller()
        self._monitors: list[zmq.Socket[bytes]] = []
        self._given_up_at = math.inf
        self._shell = self._connect(zmq.DEALER, "shell")
        self._iopub = self._connect(zmq.SUB, "iopub")
        self._iopub.subscribe(b"")
        self._poller.register(process.output.fileno(), zmq.POLLIN)

    def _connect(self, kind: int, name: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.setsockopt(zmq.MAXMSGSIZE, limits.MESSAGE_BYTES)
        socket.setsockopt(zmq.RCVHWM, _QUEUED_MESSAGES)
        self._monitors.append(socket.get_monitor_socket(zmq.EVENT_DISCONNECTED))
        self._poller.register(self._monitors[-1], zmq.POLLIN)
        socket.connect(f"ipc://{self._process.sockets[name]}")
        self._poller.register(socket, zmq.POLLIN)
        return socket

    def greet(self, transcript: Transcript, deadline: float) -> bool:
        """Wait until the kernel serves requests, and what it publishes arrives."""
        while not transcript.idle:
            self._send("kernel_info_request", {})
            if not self.wait(transcript, deadline, lambda: self._answered):
                return False
            # What is published before our subscription arrives is lost; then we ask again.
            self.wait(transcript, time.monotonic() + 0.1, lambda: transcript.idle)
        return True

    def execute(self, code: str) -> None:
        request = {"code": code, "silent": False, "store_history": False}
        self._send("execute_request", request | {"allow_stdin": False, "stop_on_error": False})

    def _send(self, kind: str, content: dict[str, Any]) -> None:
        message = self._session.msg(kind, content)
        self._request, self._answered = message["msg_id"], False
        with suppress(zmq.Again):  # the kernel has dropped the connection, and the wait will tell
            self._shell.send_multipart(self._session.serialize(message), zmq.NOBLOCK)

    def wait(self, transcript: Transcript, deadline: float, done: Callable[[], object]) -> bool:
        """Gather output until `done`. False if the deadline or the kernel's end came first."""
        while not done() and time.monotonic() < deadline and not self._process.ended():
            for source, _ in self._poller.poll(_TICK_MILLISECONDS):
                if source in self._monitors:
                    self._poller.unregister(source)
                    self._given_up_at = time.monotonic() + _DYING_SECONDS
                elif isinstance(source, zmq.Socket):
                    self._receive(source, transcript)
                else:
                    self._read(transcript)
            if time.monotonic() > self._given_up_at and not self._process.ended():
                reason = "the kernel hung up, or sent a message over the limit"
                self._process.stop(Ending("kernel_died", reason))
        self._read(transcript)
        return bool(done())

    def _read(self, transcript: Transcript) -> None:
        with suppress(BlockingIOError):
            transcript.add_output(os.read(self._process.output.fileno(), _PIPE_BYTES))

    def _receive(self, socket: zmq.Socket[bytes], transcript: Transcript) -> None:
        frames = socket.recv_multipart()
        try:
            message = self._session.deserialize(self._session.feed_identities(frames)[1])
            ours = message["parent_header"]["msg_id"] == self._request
        except Exception:  # a cell can write anything to the kernel's sockets
            return
        if ours:
            self._answered |= socket is self._shell
            transcript.add_message(message, sum(map(len, frames)))

    def close(self) -> None:
        for socket in (self._shell, self._iopub):
            socket.disable_monitor()  # else an event for a closed monitor can block ZeroMQ's thread
        self._context.destroy(linger=0)
