"""One question's requests: sent again after a setback, and repaired after an invalid reply."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition

from rca_agents.masking import mask
from rca_agents.models.endpoint import Endpoint
from rca_agents.models.failures import CallFailedError, FailureCause
from rca_agents.models.providers import connect
from rca_agents.models.reply_format import InvalidReplyError, bounded, parse, sketch, strict_schema
from rca_agents.models.retries import classify
from rca_agents.schema.event import Usage
from rca_agents.schema.settings import ModelSettings

_Output = TypeVar("_Output", bound=BaseModel)

REPAIRS = 2
"""A model that cannot fit the type in three replies will not in a fourth."""
ECHO_CHARACTERS = 1_500
"""How much of an invalid reply goes back, so that a repair stays near the prompt's size."""
SERVER_OUTPUT_TOKENS = 2_048
"""Several times a long answer. Uncapped, a small model rambles until its context is full."""
REASONING_OUTPUT_TOKENS = 16_384
"""Reasoning counts as output. Anthropic gets this limit too, since its API requires one."""


@dataclass
class ServerTraits:
    """What earlier questions have shown about a server."""

    has_answered: bool = False
    takes_schema: bool = True
    reasons: bool = False


class Exchange(Generic[_Output]):
    def __init__(
        self,
        endpoint: Endpoint,
        settings: ModelSettings,
        traits: ServerTraits,
        output: type[_Output],
    ) -> None:
        self._endpoint = endpoint
        self._settings = settings
        self._traits = traits
        self._output = output
        self._model = connect(endpoint, settings)
        self._schema = strict_schema(output)
        self.usage = Usage()

    async def run(self, system: str, parts: Sequence[str], seconds: float | None) -> _Output:
        try:
            async with asyncio.timeout(seconds), self._model:
                return await self._converse(self._question(system, parts))
        except TimeoutError:
            raise self._failure("failed", "no reply within the time that was left.") from None

    def _question(self, system: str, parts: Sequence[str]) -> ModelRequest:
        texts = [_outgoing(part) for part in parts if part.strip()]
        content: str | list[str | CachePoint] = "\n\n".join(texts)
        # Compatible servers find a repeated prefix themselves, and some take only plain text.
        if len(texts) > 1 and (self._endpoint.hosted or self._endpoint.provider == "anthropic"):
            content = [*(f"{text}\n\n" for text in texts[:-1]), CachePoint(), texts[-1]]
        lead = SystemPromptPart(f"{_outgoing(system)}\n\n{sketch(self._output)}")
        return ModelRequest([lead, UserPromptPart(content)])

    async def _converse(self, question: ModelRequest) -> _Output:
        repair: list[ModelMessage] = []
        for _ in range(1 + REPAIRS):
            limit = self._output_limit()
            response = await self._send([question, *repair], limit)
            self._traits.reasons |= bool(response.thinking)
            text = response.text or ""
            try:
                return parse(text, self._output)
            except InvalidReplyError as error:
                problem = str(error)
            if response.finish_reason == "content_filter":
                raise self._failure("refused", "it declined to reply. Try another model.")
            if response.finish_reason == "length":
                self._traits.reasons |= not text.strip()
                problem = f"it was cut off after {response.usage.output_tokens} output tokens"
                remedy = "Raise --max-output-tokens, or use a more capable model."
                request = f"That reply failed: {problem}. Write a much shorter one."
                if limit and text.strip() and not self._endpoint.hosted:
                    self._schema = bounded(self._schema, limit)
            else:
                remedy = "Use a more capable model."
                request = f"That reply failed: {problem}. Write the whole object again, corrected."
            echo = _outgoing(text)[:ECHO_CHARACTERS].strip() or "(nothing)"
            repair = [
                ModelResponse([TextPart(echo)]),
                ModelRequest([UserPromptPart(_outgoing(request))]),
            ]
        raise self._failure(
            "invalid_output", f"no usable reply in {1 + REPAIRS} tries: {mask(problem)}. {remedy}"
        )

    def _output_limit(self) -> int | None:
        """None leaves it to a hosted model, whose own limit may be below any that we choose."""
        if self._settings.max_output_tokens:
            return self._settings.max_output_tokens
        if self._endpoint.hosted:
            return REASONING_OUTPUT_TOKENS if self._endpoint.provider == "anthropic" else None
        thinks = self._traits.reasons or self._settings.reasoning_effort not in (None, "none")
        return REASONING_OUTPUT_TOKENS if thinks else SERVER_OUTPUT_TOKENS

    async def _send(self, messages: list[ModelMessage], limit: int | None) -> ModelResponse:
        traits, failures = self._traits, 0
        with_schema = traits.takes_schema
        while True:
            try:
                response = await model_request(
                    self._model,
                    messages,
                    model_settings={"max_tokens": limit} if limit else None,
                    model_request_parameters=self._parameters(with_schema),
                    instrument=False,
                )
            except Exception as error:  # an SDK raises anything at a reply that is not its API's
                setback = classify(error, self._endpoint, traits.has_answered)
            else:
                traits.has_answered, traits.takes_schema = True, with_schema
                self.usage += _usage(response)
                return response
            if with_schema and setback.schema_suspected:
                with_schema = False
                continue
            failures += 1
            if (wait := setback.wait(failures)) is None:
                # Raised outside the handler: the SDK's error may hold the key.
                raise self._failure(setback.cause, setback.text)
            await asyncio.sleep(wait)

    def _parameters(self, with_schema: bool) -> ModelRequestParameters:
        if not with_schema:
            return ModelRequestParameters()
        name = self._output.__name__.strip("_")
        schema = OutputObjectDefinition(self._schema, name, strict=True)
        return ModelRequestParameters(output_mode="native", output_object=schema)

    def _failure(self, cause: FailureCause, text: str) -> CallFailedError:
        return CallFailedError(f"{self._settings.name}: {text}", cause, self.usage)


def _outgoing(text: str) -> str:
    """Every text passes here on its way out. A lone surrogate from a bad log cannot be sent."""
    return mask(text).encode(errors="replace").decode()


def _usage(response: ModelResponse) -> Usage:
    try:
        cost = float(response.cost().total_price)  # from the table that ships with genai-prices
    except (LookupError, ValueError, AssertionError):
        cost = None
    return Usage(
        calls=1,
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        cost=cost or 0.0,
        unpriced_calls=int(cost is None),
    )
