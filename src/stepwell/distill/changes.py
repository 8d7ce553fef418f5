"""The files that tool calls changed, moved or deleted. Of shell commands only the plain ones are read."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from stepwell.distill.calls import Exchange
from stepwell.tower.facts import Change

WRITES = re.compile(r"write|edit|replace|create|insert|append|patch|save")
_DELETES = re.compile(r"delete|remove")
_PATCH = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)
_HEREDOC = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n.*?^\s*\2\s*$", re.DOTALL | re.MULTILINE)
_NOT_PLAIN = re.compile(r"[*?$`{}()\n]|^/dev/|^-|^\d$|^nul$|^$")
_NO_COMMAND = re.compile(r"""('[^']*'|"[^"]*")|(?<!\S)#[^\n]*""")
"""A comment. Quoted text is matched only to be passed over."""
_QUOTED_OPERATOR = re.compile(r"""(?<!\S)(['"])[;&|<>]+\1""")
_COMMAND_CHARS = 200_000


def changes(calls: Iterable[Exchange]) -> Iterator[Change]:
    for exchange in calls:
        if not exchange.did_nothing:
            yield from _changes(exchange)


def _changes(exchange: Exchange) -> Iterator[Change]:
    patch = exchange.text("input", "patch", "patchText") or exchange.command or exchange.call.arguments
    source, target = exchange.text("source", "old_path"), exchange.text("destination", "new_path")
    if "*** Begin Patch" in patch and "patch" in exchange.tool + exchange.command[:200]:
        yield from _patched(patch)
    elif exchange.command:
        yield from _run(exchange.command[:_COMMAND_CHARS])
    elif source and target and re.search("move|rename", exchange.tool):
        yield Change(_plain(target), "moved", _plain(source))
    elif exchange.path and exchange.text("command") != "view":
        if WRITES.search(exchange.tool):
            yield Change(_plain(exchange.path))
        elif _DELETES.search(exchange.tool):
            yield Change(_plain(exchange.path), "deleted")


def _plain(path: str) -> str:
    return posixpath.normpath(" ".join(path[:500].splitlines()).strip().replace("\\", "/"))


def _patched(patch: str) -> Iterator[Change]:
    previous = ""
    for verb, name in _PATCH.findall(patch):
        path = _plain(name)
        if verb == "Move to":
            yield Change(path, "moved", previous)
        else:
            yield Change(path, "deleted" if verb == "Delete File" else "changed")
        previous = path


def _run(command: str) -> Iterator[Change]:
    command = _NO_COMMAND.sub(r"\1", _HEREDOC.sub(r"\3", command).replace("\\\n", " "))
    lexer = shlex.shlex(_QUOTED_OPERATOR.sub("''", command), posix=True, punctuation_chars=";&|<>\n")
    # A backslash is a folder separator on Windows far more often than an escape in a plain command.
    lexer.whitespace, lexer.whitespace_split, lexer.escape, lexer.commenters = " \t\r", True, "", ""
    try:
        tokens = list(lexer)
    except ValueError:
        return
    words: list[str] = []
    folder = ""
    stream = iter([*tokens, ";"])
    for token in stream:
        if token and not token.strip(";&|\n"):
            if words[:1] == ["cd"] and len(words) == 2:
                folder = posixpath.join(folder, words[1])
            yield from _command(words, folder)
            words = []
        elif token in (">", ">>", "&>", ">&", "<"):
            target = next(stream, "")
            if words[-1:] in (["1"], ["2"]):
                words.pop()
            if token != "<" and not _NOT_PLAIN.search(target):
                yield Change(_plain(posixpath.join(folder, target)))
        else:
            words.append(token)


def _command(words: list[str], folder: str) -> Iterator[Change]:
    while words and words[0] in ("sudo", "git"):
        words = words[1:]
    name, given = "".join(words[:1]).lower(), [word for word in words[1:] if not word.startswith("-")]
    if name == "sed" and any(word.startswith(("-i", "--in-place")) for word in words):
        name, given = "touch", [word for word in given if word][max(1, words.count("-e")) :]
    elif name in ("set-content", "add-content", "out-file"):
        name, given = "touch", given[:1]
    if not given or "--cached" in words or any(_NOT_PLAIN.search(word) for word in given):
        return
    paths = [_plain(posixpath.join(folder, word)) for word in given]
    if name in ("rm", "del", "remove-item", "unlink"):
        yield from (Change(path, "deleted") for path in paths)
    elif name in ("touch", "tee"):
        yield from map(Change, paths)
    elif name in ("mv", "move", "move-item", "cp", "copy", "copy-item"):
        into_folder = len(paths) > 2 or given[-1].endswith(("/", "\\")) or given[-1] == "."
        for source in paths[:-1]:
            target = (
                _plain(posixpath.join(paths[-1], posixpath.basename(source))) if into_folder else paths[-1]
            )
            yield Change(target, "moved", source) if name.startswith("m") else Change(target)
