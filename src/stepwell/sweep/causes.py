"""Why the sweep left a conversation alone, or above the target: a code and values, to word at the edge."""

from typing import Any

TEXTS = {
    # Left alone.
    "not-root": "not a top-level conversation (target=roots)",
    "too-old": "idle for more than {days:g} days",
    "before-install": "not used since Stepwell was installed",
    "forgotten": "forgotten, and not used since",
    "no-history": "it has no history",
    "within-target": "{size:,} tokens, within the target of {target:,}",
    "all-protected": "{size:,} tokens, but only protected steps are left to commit",
    "host-found-nothing": "DSH found nothing to compact",
    # Out of reach.
    "in-turn": "a turn is under way",
    "user-back": "its user came back",
    "elsewhere": "another process has it open",
    "opening": "it is being opened",
    "closed": "it was closed meanwhile",
    "child": "only its parent can open a finished subagent",
    "other-profile": "it is left to its own profile, such as {profile}",
    "no-engine": "its preset has no compaction",
    "no-summarizer": "there is no model to summarize with until its next request",
    # Cut short.
    "command-cancelled": "the command was cancelled",
    "host-stopped": "the host stopped",
    "host-cancelled": "DSH cancelled the compaction",
    "switched-off": "{setting}",
    "timed-out": "not done in {minutes:g} minutes",
    "no-answer": "DSH gave no answer in {seconds} s",
    # Still above the target.
    "limit": "the sweep's limit is reached (sweepMaxTokens={limit})",
    "summarizer-failing": "the summarizer failed {failures} times in a row ({error})",
    "stays-above": "{size:,} tokens stay, above the target of {target:,}: the protected last {steps} steps "
    "hold {protected:,}, checkpoints {checkpoints:,}, and steps that wait for a later commit {rest:,}",
    "host-stays-above": "{size:,} tokens stay, above the target of {target:,}: DSH's own summary and the "
    "last message hold them (mode=basic)",
    # The words of a host, a provider or an exception.
    "error": "{error}",
}


class Cause:
    def __init__(self, code: str, **values: Any) -> None:
        # A lone surrogate in an error's text could not be saved.
        self.values = {
            name: value.encode(errors="replace").decode() if isinstance(value, str) else value
            for name, value in values.items()
        }
        self.code = code

    def __str__(self) -> str:
        return TEXTS[self.code].format(**self.values)
