"""The one way to a model. Making a client checks its name and key; the first call loads the SDK."""

import asyncio
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Generic, TypeVar

from pydantic import BaseModel

from rca_agents.models.endpoint import resolve
from rca_agents.schema.event import Usage
from rca_agents.schema.settings import ModelSettings

if TYPE_CHECKING:
    from rca_agents.models.exchange import ServerTraits

_Output = TypeVar("_Output", bound=BaseModel)


@dataclass(frozen=True)
class Reply(Generic[_Output]):
    output: _Output
    usage: Usage
    """Of every attempt, the invalid ones too."""


class ModelClient:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._endpoint = resolve(settings)
        self._traits: ServerTraits | None = None

    def ask(
        self,
        system: str,
        parts: Sequence[str],
        output: type[_Output],
        *,
        seconds: float | None = None,
    ) -> Reply[_Output]:
        """Mask the text, send it, and return a valid `output`, or raise `CallFailedError`.

        All parts but the last are marked for caching. `seconds` bounds the whole call, with its
        retries. Any thread may call this, and Ctrl-C drops the request.
        """
        from rca_agents.models.exchange import Exchange, ServerTraits

        self._traits = self._traits or ServerTraits()
        exchange = Exchange(self._endpoint, self.settings, self._traits, output)
        running = asyncio.run_coroutine_threadsafe(
            exchange.run(system, parts, seconds), _event_loop(os.getpid())
        )
        try:
            return Reply(running.result(), exchange.usage)
        finally:
            running.cancel()


@cache
def _event_loop(_process: int) -> asyncio.AbstractEventLoop:
    """A loop of our own, as the caller's thread may run one already. A fork gets a new one."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="model-calls", daemon=True).start()
    return loop
