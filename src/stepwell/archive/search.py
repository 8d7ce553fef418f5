"""Full-text search over the originals."""

import json
import re
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

from stepwell.tower.message import Call

_CJK = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
_CAMEL = re.compile(r"\b[A-Za-z0-9]*[a-z][A-Z][A-Za-z0-9]*")
_HUMP = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SNIPPET = 240


@dataclass(frozen=True, slots=True)
class Match:
    ref: int
    position: int
    snippet: str


def call_text(call: Call) -> str:
    """Arguments as their values read, since JSON escapes would glue words together."""
    try:
        text = json.dumps(json.loads(call.arguments), ensure_ascii=False)
    except (ValueError, RecursionError):
        text = call.arguments
    return f"{call.name} " + re.sub(r"\\[nrt]", " ", text)


def _bigrams(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run))]


def _fields(text: str) -> tuple[str, str]:
    text = text.encode(errors="replace").decode()
    parts = dict.fromkeys(part for word in _CAMEL.findall(text) for part in _HUMP.findall(word))
    return _CJK.sub(lambda run: f" {' '.join(_bigrams(run[0]))} ", text), " ".join(parts)


def index(db: sqlite3.Connection, message: int, text: str) -> None:
    db.execute("INSERT INTO search (rowid, words, parts) VALUES (?, ?, ?)", (message, *_fields(text)))


def unindex(db: sqlite3.Connection, message: int, text: str) -> None:
    """The index holds no text, so it must be given exactly what `index` was."""
    db.execute(
        "INSERT INTO search (search, rowid, words, parts) VALUES ('delete', ?, ?, ?)",
        (message, *_fields(text)),
    )


def find(
    db: sqlite3.Connection,
    conversation: int,
    query: str,
    limit: int,
    last: int,
    text_of: Callable[[int], str],
) -> list[Match]:
    query = query.encode(errors="replace").decode()
    words = [
        " ".join(found) for chunk in _CJK.sub(" ", query).split() if (found := re.findall(r"[^\W_]+", chunk))
    ]
    runs = _CJK.findall(query)
    pairs = [pair for run in runs for pair in _bigrams(run)[:-1]]
    phrases = [f'"{word}"' for word in (*words, *pairs)] + [f'"{run}"*' for run in runs if len(run) == 1]
    if not phrases:
        return []
    rows = db.execute(
        """SELECT ref, position, message FROM search CROSS JOIN entries INDEXED BY entries_by_message
           ON message = search.rowid AND conversation = ?
           WHERE search MATCH ? AND position IS NOT NULL AND ref <= ? ORDER BY bm25(search) LIMIT ?""",
        (conversation, " OR ".join(phrases), last, limit),
    ).fetchall()
    sought = re.compile("|".join(map(re.escape, [*query.split(), *words, *pairs])), re.IGNORECASE)
    matches = []
    for ref, position, message in rows:
        text = text_of(message)
        start = max(0, (seen.start() if (seen := sought.search(text)) else 0) - _SNIPPET // 3)
        matches.append(Match(ref, position, " ".join(text[start : start + _SNIPPET].split())))
    return matches
