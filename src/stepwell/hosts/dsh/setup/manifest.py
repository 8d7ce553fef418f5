"""Edits to a profile's package.json that touch only the characters they must."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?\*/|\A\ufeff", re.DOTALL)
_TOKEN = re.compile(rf'{_STRING}|[\[\]{{}}]|[^\s\[\]{{}}:,"]+')


@dataclass
class _Node:
    start: int
    """Where it begins, with its key if it has one."""
    inside: int
    """Just past its opening bracket."""
    end: int
    name: Any
    """Its key in an object, or its own value in an array."""
    members: list["_Node"] = field(default_factory=list)


def parse(text: str) -> Any:
    return json.loads(_plain(text))


def add(text: str, path: Sequence[str], name: str, value: Any = None, *, index: int | None = None) -> str:
    """Add `name` to the array at `path`, or `name: value` to the object there. By default it comes last."""
    parent = _find(text, path)
    item = json.dumps(name) if value is None else f"{json.dumps(name)}: {json.dumps(value)}"
    if not parent.members:
        gap = _gap(text, parent.start)
        indent = gap.lstrip("\r\n")
        item = f"{gap}{indent}{item}{gap}" if "\n" in gap else item
        return text[: parent.inside] + item + text[parent.inside :]
    gap = _gap(text, parent.members[-1].start)
    if index is not None and index < len(parent.members):
        at = parent.members[index].start
        return f"{text[:at]}{item},{gap}{text[at:]}"
    at = parent.members[-1].end
    return f"{text[:at]},{gap}{item}{text[at:]}"


def drop(text: str, path: Sequence[str], name: str) -> str:
    """Take `name` out of the array or object at `path`, with one comma. Comments stay."""
    while True:
        try:
            parent = _find(text, path)
        except KeyError:
            return text
        node = next((member for member in parent.members if member.name == name), None)
        if node is None:
            return text
        plain, start = _plain(text), node.start - len(_gap(text, node.start))
        if "//" in text[text.rfind("\n", 0, start) + 1 : start] and text[node.end] not in "\r\n":
            start = node.start  # The line break ends a comment, which would otherwise swallow what follows.
        if len(parent.members) == 1:
            rest = text[parent.inside : start] + text[node.end : parent.end - 1]
            text = text[: parent.inside] + (rest if rest.strip() else "") + text[parent.end - 1 :]
        elif node is parent.members[-1]:
            comma = plain.rindex(",", 0, node.start)
            text = text[:comma] + text[comma + 1 : start] + text[node.end :]
        else:
            comma = plain.index(",", node.end)
            text = text[:start] + text[node.end : comma] + text[comma + 1 :]


def _plain(text: str) -> str:
    """Strict JSON at the same offsets: a BOM and comments become spaces."""
    return _STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else re.sub(r"[^\n]", " ", m[0]), text)


def _gap(text: str, at: int) -> str:
    """The white space that leads up to a position, from the last line break on."""
    space = text[len(text[:at].rstrip()) : at]
    return space[max(space.rfind("\r\n") if "\r\n" in space else space.rfind("\n"), 0) :]


def _find(text: str, path: Sequence[str]) -> _Node:
    tokens = _TOKEN.finditer(_plain(text))
    node = _read(next(tokens), tokens)
    for key in path:
        node = {member.name: member for member in node.members}[key]
    return node


def _read(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
    node = _Node(first.start(), first.end(), first.end(), None)
    if first[0] not in ("{", "["):
        node.name = json.loads(first[0])
        return node
    while (token := next(tokens))[0] not in ("}", "]"):
        member = _read(next(tokens) if first[0] == "{" else token, tokens)
        if first[0] == "{":
            member.start, member.name = token.start(), json.loads(token[0])
        node.members.append(member)
    node.end = token.end()
    return node
