"""Putting messages together, so that ours never make two of a role follow each other.

Some chat templates refuse that: Ministral 3's, in models/templates/ of github.com/ggml-org/llama.cpp.
"""

from collections.abc import Sequence

from stepwell.formats.fields import Raw, kind


def is_users(raw: Raw) -> bool:
    return raw.get("role") == "user" and kind(raw) in ("", "message")


def joined(into: Raw, messages: Sequence[Raw], text_type: str = "text") -> Raw:
    """`into` with the contents of all these messages, of which it may be one."""
    contents = [message["content"] for message in messages if message.get("content")]
    if all(isinstance(content, str) for content in contents):
        return {**into, "content": "\n\n".join(contents)}
    lists = ([{"type": text_type, "text": one}] if isinstance(one, str) else one for one in contents)
    return {**into, "content": [part for parts in lists for part in parts]}
