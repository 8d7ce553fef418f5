"""An OpenAI-compatible server as the summarizer of a replay."""

import asyncio
import json
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from stepwell.distill.acceptance import Answer, SummaryError
from stepwell.distill.breaker import seconds_until
from stepwell.distill.prompts import Prompt
from stepwell.errors import InputError
from stepwell.formats.content import Content
from stepwell.formats.fields import mapping, mappings

_TRIES = 3
_LONGEST_PAUSE = 60
_LARGEST_LIMIT = 32_768
"""Servers refuse an output limit above their own, so one larger than this is left to them."""


class Server:
    def __init__(self, base_url: str, model: str, key: str) -> None:
        try:
            address = urlsplit(base_url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if not usable or address.username:
            raise InputError("--base-url must be an http or https address with no user name in it")
        path = address.path.rstrip("/").removesuffix("/chat/completions")
        self._url = address._replace(path=f"{path}/chat/completions").geturl()
        self._key = key.strip()
        self.model, self.name = model, address.netloc
        self.fault = ""
        """Why the server gave no answer at all. An answer that will not do as a summary is no fault."""

    async def ask(self, prompt: Prompt, most_output: int | None) -> Answer:
        body: dict[str, Any] = {"model": self.model, "messages": [{"role": "user", "content": str(prompt)}]}
        if most_output and most_output <= _LARGEST_LIMIT:
            body["max_tokens"] = most_output
        try:
            return await self._persist(body)
        except SummaryError as error:
            self.fault = self.fault or str(error)
            raise
        except asyncio.CancelledError:
            self.fault = self.fault or "no answer in time; observerTimeoutMs sets the limit"
            raise

    async def _persist(self, body: dict[str, Any]) -> Answer:
        for attempt in range(1, _TRIES):
            try:
                return await self._post(body, pause=attempt)
            except SummaryError as error:
                if error.retry_after is None or error.retry_after > _LONGEST_PAUSE:
                    raise
                await asyncio.sleep(error.retry_after)
        return await self._post(body, pause=0)

    async def _post(self, body: dict[str, Any], pause: float) -> Answer:
        """A failure that may pass has a `retry_after`: the server's own, or else `pause`."""
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), trust_env=True) as session,
                session.post(self._url, json=body, headers=headers, allow_redirects=False) as response,
            ):
                text = (await response.read()).decode(errors="replace")
        except (aiohttp.ClientError, ValueError) as error:
            dropped = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError)
            raise SummaryError(self._quoted(str(error)), pause if dropped else None) from None
        status = response.status
        if 300 <= status < 400:
            raise SummaryError(f"HTTP {status}, a redirect, which is not followed; give the final address")
        reply = _object(text)
        choices = mappings(reply.get("choices"))
        if status == 200 and choices:
            return _answer(choices[0], mapping(reply.get("usage")))
        said = self._quoted(str(mapping(reply.get("error")).get("message") or text))
        if status == 200:
            raise SummaryError(f"the answer is not a chat completion: {said}")
        if status not in (408, 429) and status < 500:
            hint = " (the key is read from OPENAI_API_KEY)" if status in (401, 403) else ""
            raise SummaryError(f"HTTP {status}{hint}: {said}")
        wait = seconds_until(response.headers.get("retry-after"))
        if wait is None or not wait >= 0:
            raise SummaryError(f"HTTP {status}: {said}", pause)
        raise SummaryError(f"HTTP {status}, retry after {wait:.0f} s: {said}", wait)

    def _quoted(self, text: str) -> str:
        return " ".join((text.replace(self._key, "[hidden]") if self._key else text).split())


def _object(text: str) -> dict[str, Any]:
    try:
        return dict(mapping(json.loads(text)))
    except (ValueError, RecursionError):
        return {}


def _answer(choice: Any, usage: Any) -> Answer:
    message, reason = mapping(choice.get("message")), choice.get("finish_reason")
    text = Content.of(message.get("content")).text
    counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"))
    read, written = (count if isinstance(count, int) else None for count in counts)
    if message.get("tool_calls") or reason in ("tool_calls", "function_call"):
        return Answer(text, "tool-call", read, written)
    cut = reason in ("length", "content_filter", "insufficient_system_resource")
    return Answer(text, "cut-off" if cut else "stop", read, written)
