"""Whether a provider counts a request's limit on output against the window. Most do."""

import re

_NOT_COUNTING = re.compile(
    # From 4.5 on: "Context windows" at platform.claude.com/docs.
    r"claude-(?!3|2|instant|(?:opus|sonnet)-4(?:[-.][01])?(?:$|[-@]20|[:-]?[a-z]))"
    # Input and output have limits of their own: `inputTokenLimit` at ai.google.dev/api/models.
    r"|gemini"
)


def counts_output(model: str) -> bool:
    return not _NOT_COUNTING.search(model.lower())
