"""`Stepwell` and its conversations. All that is public here stays working for good."""

import logging
import os
import weakref
from collections.abc import Sequence
from typing import Any, Self

from stepwell.archive import codec
from stepwell.archive.database import interruptible
from stepwell.archive.store import checked
from stepwell.engine import Conversation, Engine, Host
from stepwell.errors import ArchiveError, InputError, NotFoundError
from stepwell.formats.loaded_tools import in_context
from stepwell.hosts.library import fitting
from stepwell.hosts.library.arguments import check_window, configured, count
from stepwell.hosts.library.summarizer import Summarize, summarizer_of
from stepwell.reading.recall import Hit, Recall
from stepwell.tower.lines import Shape
from stepwell.tower.usage import Usage

log = logging.getLogger(__name__)


class Stepwell:
    """Conversations in one home, for one model.

    `window` is the model's context window and `reserve` the room kept for its output, in tokens.
    `summarize` turns a prompt into text, plain or async, and raises on failure; without it, blocks are
    digests. `model` names it, for `modelPolicies`. Any setting can be given in snake_case, and beats the
    saved one.
    """

    def __init__(
        self,
        *,
        window: int,
        home: str | os.PathLike[str] | None = None,
        reserve: int = 0,
        summarize: Summarize | None = None,
        model: str = "",
        archive: str | None = None,
        **settings: Any,
    ) -> None:
        check_window(window, reserve)
        if summarize is not None and not callable(summarize):
            raise InputError(
                f"summarize must be a function from prompt to text, not {type(summarize).__name__}"
            )
        if not isinstance(model, str):
            raise InputError(f"model must be a model's name, not {type(model).__name__}")
        folder, config = configured(home, settings)
        self._shape = Shape(window, reserve, model=model)
        self._summarizer = None if summarize is None else summarizer_of(summarize)
        self._engine = Engine(folder, Host("library"), config, archive=archive)
        weakref.finalize(self, self._engine.retire)

    def conversation(self, id: str) -> "Chat":
        """The conversation with this id. It is created by its first `fit` or `pin`."""
        return Chat(self, checked(id))

    def wait(self) -> None:
        """Until the observer is idle. That covers follow-on merges, but not backing off from a failure."""
        self._engine.wait()

    def close(self) -> None:
        """Running summary calls are abandoned."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Chat:
    """One conversation. Get it from `Stepwell.conversation`."""

    def __init__(self, well: Stepwell, id: str) -> None:
        self._well, self._id = well, id

    def fit(self, messages: Sequence[Any], tools: Sequence[Any] | None = None) -> list[Any]:
        """The messages to send. Takes the full history, or the last result plus new messages."""
        if not isinstance(messages, list | tuple):
            raise InputError(f"messages must be a list of chat messages, not {type(messages).__name__}")
        try:
            schemas = codec.to_json(in_context(tools)).decode(errors="replace") if tools else ""
        except (TypeError, ValueError) as error:
            raise InputError(f"tools must be JSON: {error}") from None
        return fitting.fit(self._conversation, messages, self._well._shape, self._well._summarizer, schemas)

    def record_usage(self, prompt_tokens: int, cached: int = 0, output: int = 0, written: int = 0) -> None:
        """The provider's count for the last request, of which `cached` and `written` are parts."""
        usage = Usage(
            count("prompt_tokens", prompt_tokens),
            count("cached", cached),
            count("output", output),
            count("written", written),
        )
        try:
            self._conversation.answered(usage)
        except NotFoundError:  # There was no request.
            pass
        except ArchiveError as error:  # The answer has been paid for, and must not be lost over this.
            log.warning("the usage was not recorded: %s", error)

    def refused(self, error: object) -> bool:
        """Give it the provider's error for the last request. True for an overflow: call `fit` again."""
        try:
            return self._conversation.refused(str(error)).retry
        except NotFoundError:
            return False
        except ArchiveError as fault:
            log.warning("the refusal was not recorded: %s", fault)
            return False

    def search(self, query: str, limit: int = 10, *, user_only: bool = False) -> list[Hit]:
        """The best matches in the whole history, or in what the user said. At most 30."""
        recall = self._recall()
        return interruptible(lambda: recall.search(query, limit, user_only)) if recall else []

    def decompress(self, target: str | Sequence[str], inline: bool = False, offset: int = 0) -> str:
        """A page of a block such as "b00007", or of a range such as ["m00012", "m00030"]."""
        recall = self._recall()
        if recall is None:
            raise NotFoundError(f"the conversation {self._id} has no history yet")
        return interruptible(lambda: recall.decompress(target, inline, offset))

    def pin(self, text: str) -> None:
        """Keep a note in every request from the next one on."""
        self._conversation.pin(text, self._well._shape)

    def pins(self) -> list[str]:
        return list(self._conversation.pins())

    def unpin(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(f"give the text of the pin, not {type(text).__name__}")
        self._conversation.unpin(text)

    @property
    def _conversation(self) -> Conversation:
        return self._well._engine.conversation(self._id)

    def _recall(self) -> Recall | None:
        engine = self._well._engine
        record = engine.archive.find(self._id)
        return Recall(record, engine.config.current()) if record else None
