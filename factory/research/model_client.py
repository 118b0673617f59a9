"""One request to an OpenAI-compatible server. Nothing that it answers is trusted."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import openai
from pydantic import BaseModel, Field, HttpUrl, ValidationError

from assay.factory import web_requests
from assay.factory.refusal import Refusal
from assay.factory.search.prompts import Messages
from assay.factory.settings import Model
from assay.sandbox.problems import printable

REPLY_BYTES = 2**20
CHECK_URL = "Check that the server is running and that the base URL is right (most end in /v1)"
_HOW_TO_SET = (
    "Give --base-url URL and --model NAME, or set base_url and name under [model] in the home's "
    "assay.toml. For example, Ollama is at http://127.0.0.1:11434/v1 and llama.cpp at "
    "http://127.0.0.1:8080/v1. For a hosted one, put its key in OPENAI_API_KEY."
)


class Outcome(StrEnum):
    # The model answered.
    COMPLETE = "complete"
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    # Trying again may help.
    TIMED_OUT = "timed_out"
    UNREACHABLE = "unreachable"
    RATE_LIMITED = "rate_limited"
    SERVER_ERROR = "server_error"
    MALFORMED = "malformed"
    # It will not.
    DENIED = "denied"


ANSWERED = (Outcome.COMPLETE, Outcome.CUT_OFF, Outcome.REFUSED)
# A request that got one of these was turned away before any work was done.
FREE = (Outcome.RATE_LIMITED, Outcome.SERVER_ERROR, Outcome.DENIED, Outcome.UNREACHABLE)


@dataclass(frozen=True)
class Reply:
    """`text` is the model's answer, or what went wrong. It never holds the key."""

    outcome: Outcome
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    wait_seconds: float | None = None


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: Annotated[int, Field(ge=0, le=10**9)] | None = None
    completion_tokens: Annotated[int, Field(ge=0, le=10**9)] | None = None


class _Completion(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: _Usage | None = None


class _Listed(BaseModel):
    id: Annotated[str, Field(max_length=200)]


class _Listing(BaseModel):
    data: list[_Listed]


class ModelClient:
    """There is no default server: nothing is sent anywhere that the user has not named."""

    def __init__(self, settings: Model) -> None:
        self.settings = settings
        self._url = settings.base_url or os.environ.get("OPENAI_BASE_URL", "")
        self._key = os.environ.get(settings.key_variable, "").strip()
        # Ollama knows only this name, and OpenAI's reasoning models only the newer one.
        self._length_field = "max_tokens"
        if not self._url:
            raise Refusal("no_model", f"No language model is set. {_HOW_TO_SET}")
        try:
            self.host = HttpUrl(self._url).host
        except ValidationError:
            raise Refusal("bad_model", f"The base URL is not an http URL. {_HOW_TO_SET}") from None
        if not re.fullmatch("[!-~]*", self._key):
            raise Refusal(
                "bad_model",
                f"{settings.key_variable} holds a space or the like. Copy the key again.",
            )
        self.name = settings.name or self._only_model()

    def ask(self, messages: Messages) -> Reply:
        request: dict[str, Any] = {self._length_field: self.settings.most_tokens}
        body = self._fetch(
            lambda client: client.chat.completions.with_streaming_response.create(
                model=self.name,
                messages=messages,  # type: ignore[arg-type]
                **request,
            )
        )
        if isinstance(body, Reply):
            if "max_completion_tokens" in body.text and self._length_field == "max_tokens":
                self._length_field = "max_completion_tokens"
                return Reply(Outcome.SERVER_ERROR, body.text, wait_seconds=0)
            return body
        try:
            completion = _Completion.model_validate_json(body)
        except ValidationError:
            return self._failure(Outcome.MALFORMED, body.decode(errors="replace"))
        choice, usage = completion.choices[0], completion.usage or _Usage()
        outcome = Outcome.CUT_OFF if choice.finish_reason == "length" else Outcome.COMPLETE
        if choice.message.refusal or choice.finish_reason == "content_filter":
            outcome = Outcome.REFUSED
        text = self._clean(choice.message.refusal or choice.message.content or "")
        return Reply(outcome, text, usage.prompt_tokens, usage.completion_tokens)

    def _only_model(self) -> str:
        """A local server often has just one, and then it need not be named."""
        body, names = self._fetch(lambda client: client.models.with_streaming_response.list()), []
        with suppress(ValidationError):
            listed = [] if isinstance(body, Reply) else _Listing.model_validate_json(body).data
            names = [self._clean(one.id) for one in listed]
        if len(names) == 1:
            return names[0]
        if isinstance(body, Reply):
            raise Refusal(
                "no_model",
                f"The server at {self.host} did not list its models ({body.text}). {CHECK_URL}, "
                "and give --model NAME.",
            )
        offer = ", ".join(names[:8]) or "none"
        raise Refusal("no_model", f"Name a model with --model NAME. {self.host} has: {offer}")

    def _fetch(self, request: Callable[[openai.AsyncOpenAI], Any]) -> bytes | Reply:
        try:
            return asyncio.run(asyncio.wait_for(self._read(request), self.settings.timeout_seconds))
        except (TimeoutError, openai.APITimeoutError):
            return Reply(
                Outcome.TIMED_OUT, f"no whole reply in {self.settings.timeout_seconds:g} s"
            )
        except openai.APIStatusError as error:
            return self._turned_away(error)
        except openai.APIConnectionError as error:
            return self._failure(Outcome.UNREACHABLE, f"{error} {error.__cause__ or ''}")
        except Exception as error:  # The client lets its transport's errors through in mid-body.
            return self._failure(Outcome.MALFORMED, f"{type(error).__name__}: {error}")

    async def _read(self, request: Callable[[openai.AsyncOpenAI], Any]) -> bytes:
        """Each attempt is counted and recorded, so the client itself makes no second one."""
        client = openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=self.settings.timeout_seconds,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        body = bytearray()
        async with client, request(client) as response:
            async for part in response.iter_bytes():
                if len(body := body + part) > REPLY_BYTES:
                    raise ValueError(f"the reply is over {REPLY_BYTES:,} bytes")
        return bytes(body)

    def _turned_away(self, error: openai.APIStatusError) -> Reply:
        status = error.status_code
        if status == 429 and error.code != "insufficient_quota":
            outcome = Outcome.RATE_LIMITED
        else:
            outcome = Outcome.SERVER_ERROR if status >= 500 or status == 408 else Outcome.DENIED
        wait = web_requests.retry_after(error.response.headers.get("retry-after", ""))
        return self._failure(outcome, f"HTTP {status}: {error.response.text}", wait)

    def _failure(self, outcome: Outcome, text: str, wait_seconds: float | None = None) -> Reply:
        return Reply(outcome, " ".join(self._clean(text).split())[:300], wait_seconds=wait_seconds)

    def _clean(self, text: str) -> str:
        """A server may echo the key. Local ones take any word for it, and a word is no secret."""
        text = printable(text.replace("\r\n", "\n"))
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
