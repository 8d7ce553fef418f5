"""What every reader returns, and the reasons for which it leaves something out."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from stepwell.errors import InputError
from stepwell.formats.fields import as_text
from stepwell.tower.message import Message, Origin

BLANK_LINES = "blank lines"
UNREADABLE_LINES = "unreadable lines"
UNDECODABLE = "characters that are not UTF-8"
DAMAGED_TAIL = "damaged ends of compressed data"
OTHER_RECORDS = "records that are not messages"
MALFORMED = "malformed messages"
EMPTY = "empty messages"
REPEATED = "repeated records"
ORPHANS = "results without a call"
ABANDONED = "messages of abandoned branches"
SUBAGENTS = "messages of subagents"
COMPACTIONS = "earlier compactions"


@dataclass(slots=True)
class Log:
    format: str
    system: str = ""
    """The system prompt and tool schemas, where the log has them."""
    messages: list[Message] = field(default_factory=list)
    """The main thread's original history, in order."""
    model: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    """How much was left out, by reason. Each reason is a plural noun phrase."""

    def add(self, message: Message) -> None:
        if _is_empty(message):
            self.skipped[EMPTY] += 1
        else:
            self.messages.append(message)

    def add_summary(self, message: Message) -> None:
        """The log's own summary counts only where it is all that is left of the history before it."""
        if any(earlier.origin is Origin.MODEL for earlier in self.messages):
            self.skipped[COMPACTIONS] += 1
        else:
            self.add(as_machine(message))

    def add_system(self, *pieces: object) -> None:
        self.system = "\n".join(as_text(piece) for piece in (self.system, *pieces) if piece)

    def name_model(self, name: object) -> None:
        if name and isinstance(name, str):
            self.model = name

    @contextmanager
    def skipping_malformed(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            self.skipped[MALFORMED] += 1

    def drop_orphan_results(self) -> None:
        waiting: Counter[str] = Counter()
        kept = []
        for message in self.messages:
            results = []
            for result in message.results:
                if waiting[result.call_id]:
                    waiting[result.call_id] -= 1
                    results.append(result)
                else:
                    self.skipped[ORPHANS] += 1
            waiting.update(call.id for call in message.calls)
            if len(results) == len(message.results):
                kept.append(message)
            elif results or message.origin is not Origin.TOOL:
                kept.append(replace(message, results=tuple(results)))
            elif message.text:
                kept.append(Message(Origin.MACHINE, message.text))
        self.messages = kept


def as_machine(message: Message) -> Message:
    """For a user-role message that the log's structure shows no person wrote."""
    return replace(message, origin=Origin.MACHINE, words=None) if message.origin is Origin.HUMAN else message


def _is_empty(message: Message) -> bool:
    return not (message.parts() or message.results or message.images or message.opaque)
