"""A query as terms. Only letters and digits reach the database, in quotes, so no query is a syntax error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import islice, pairwise

from stepwell.archive.search.text import (
    JOINED,
    JOINED_RUN,
    RUN_ON,
    UNSPACED,
    bare,
    fold,
    humps,
    plain,
    spaced,
)

_QUOTED = re.compile(r'"([^"]*)"|“([^“”]*)”|「([^「」]*)」')
_CHUNK = re.compile(rf"(?P<unspaced>[{UNSPACED}]+)|(?P<joined>[{JOINED}]+)|[^\s,;{UNSPACED}{JOINED}]+")
_TOKEN = re.compile(rf"(?:[^\W_]|[{UNSPACED}{JOINED}])+")
_RUN_ON = re.compile(f"[{RUN_ON}]")
_WINDOW = 4
"""A run with no spaces may be a word or a sentence, so it is also sought so many characters at a time."""
_PARTICLES = re.compile("(?:[وف]?(?:[بك]?ال|لل)|و|ו?[בכלמש]?ה|ו?[בכלמש]|ו)(?=...)")
"""The article, conjunctions and prepositions that Arabic and Hebrew put before a word."""
_MOST_TRIPLES = 24
_REF = re.compile(r"m([0-9]{5,9})")
_PAIR = re.compile(f"[{UNSPACED}]{{2}}")
_CLITIC = re.compile(r"(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b", re.IGNORECASE)
_SNAKE = re.compile(r"(?<![a-z0-9])[a-z0-9]++(?:_++[a-z0-9]++)+")
_CODE = re.compile(r"\w[_/\\:]+\w|\w\w\.\w|[a-z][A-Z]|\d-|-\d")
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,}")
_FILLER = re.compile(
    "a|about|after|all|also|am|an|and|any|are|as|at|be|been|before|being|both|but|by|can|could|did|didn|do"
    "|does|doesn|doing|don|during|for|from|had|has|have|having|he|her|here|hers|him|his|how|i|if|in|into|is"
    "|isn|it|its|many|me|might|much|my|no|not|of|on|or|our|she|should|so|some|than|that|the|their|them|then"
    "|there|these|they|this|those|to|us|was|we|were|what|when|where|which|while|who|whom|whose|why|will|with"
    "|would|you|your|[的了是在和与及或对把被我你他她它们这那哪个些什么怎吗呢吧啊有就都也还ぁ-ゖ]"
)


class Kind(Enum):
    WORD = auto()
    NAME = auto()
    """An identifier or a path, whole."""
    PART = auto()
    """Of a name, or one character of an unspaced run."""
    PAIR = auto()
    """Two words as they stand together in the query."""


@dataclass(frozen=True)
class Term:
    text: str
    kind: Kind = Kind.WORD
    share: float = 1.0
    """How much of a word's weight it has."""
    apart: bool = False
    """Of a joined script, but sought only where it stands as a word by itself."""

    @cached_property
    def tokens(self) -> list[str]:
        return _TOKEN.findall(self.text)

    @cached_property
    def in_pairs(self) -> bool:
        """It is two unspaced characters, which have an index of their own."""
        return bool(_PAIR.fullmatch(self.text))

    @cached_property
    def is_joined(self) -> bool:
        return not self.text.isascii() and bool(JOINED_RUN.search(self.text))

    @cached_property
    def in_triples(self) -> bool:
        return self.is_joined and not self.apart

    @cached_property
    def keys(self) -> list[str]:
        """What the index is asked for: triples in any order, else words in this one."""
        if not self.in_triples:
            return [self.text] if self.in_pairs else _TOKEN.findall(spaced(self.text))
        runs = JOINED_RUN.findall(self.text)
        triples = dict.fromkeys(run[at : at + 3] for run in runs for at in range(len(run) - 2))
        return list(islice(triples, _MOST_TRIPLES)) or [max(runs, key=len)]

    @cached_property
    def open_ended(self) -> bool:
        """The last key is only a beginning, as is the hash by which a commit goes."""
        return len(self.keys[0]) < 3 if self.in_triples else any(map(_HASH.fullmatch, self.keys[-1:]))

    @cached_property
    def expression(self) -> str:
        """In FTS5's syntax. Terms with the same one have the same holders."""
        between = '" "' if self.in_triples else " "
        return f'"{between.join(self.keys)}"' + "*" * self.open_ended


@dataclass(frozen=True, slots=True)
class Query:
    whole: Term
    """All of it as one phrase."""
    quoted: list[Term]
    terms: list[Term]
    extras: list[Term]
    """These only refine the order, so a search that has become costly can do without."""
    words: list[tuple[Term, ...]]
    """For each word, or each character where no space sets words apart, the terms that can stand for it."""
    refs: list[int]
    """The messages that it names, if it is nothing but refs."""


def parse(query: str) -> Query:
    text = " ".join(bare(plain(query)).split())
    quoted = [Term(fold("".join(found)), Kind.NAME) for found in _QUOTED.findall(text)]
    quoted = [term for term in dict.fromkeys(quoted) if term.tokens]
    whole = quoted[0] if quoted and _QUOTED.fullmatch(text) else Term(fold(text), Kind.NAME)
    terms: list[Term] = []
    extras: list[Term] = []
    words: list[tuple[Term, ...]] = []
    chunks: list[re.Match[str]] = []
    text = _CLITIC.sub("", text)
    for chunk in _CHUNK.finditer(text):
        if run := chunk["unspaced"]:
            found = [Term(run[at : at + 2]) for at in range(max(1, len(run) - 1))]
            extras += [Term(one, Kind.PART, 0.5) for one in run if len(run) > 1 and not _FILLER.match(one)]
            words += [
                tuple(found[max(0, at - 1) : at + 1]) for at, one in enumerate(run) if not _FILLER.match(one)
            ]
        elif run := chunk["joined"]:
            found = list(_joined_terms(run))
            words.append(tuple(term for term in found if term.share > 1 / _WINDOW))
        elif (found := list(_terms(chunk[0]))) and not _FILLER.fullmatch(found[0].text):
            chunks.append(chunk)
            words.append(tuple(found[: 2 if _SNAKE.fullmatch(found[0].text) else 1]))
        terms += found
    extras += [Term(fold(text[a.start() : b.end()]), Kind.PAIR, 0.5) for a, b in pairwise(chunks)]
    telling = [term for term in terms if not _FILLER.fullmatch(term.text)]
    named = [ref for token in whole.tokens if (ref := _REF.fullmatch(token))]
    refs = list(dict.fromkeys(int(ref[1]) for ref in named)) if len(named) == len(whole.tokens) else []
    return Query(
        whole, quoted, list(dict.fromkeys(telling or terms)), list(dict.fromkeys(extras)), words, refs
    )


def _joined_terms(run: str) -> Iterator[Term]:
    yield Term(run)
    if not _RUN_ON.match(run):
        yield Term(run, Kind.PART, 0.5, apart=True)
        if particles := _PARTICLES.match(run):
            yield Term(run[particles.end() :], Kind.PART, 0.5)
    elif len(run) > _WINDOW:
        for at in range(len(run) - _WINDOW + 1):
            yield Term(run[at : at + _WINDOW], Kind.PART, 1 / _WINDOW)


def _terms(chunk: str) -> Iterator[Term]:
    tokens = _TOKEN.findall(chunk)
    if not tokens:
        return
    text, is_name = fold(chunk[chunk.index(tokens[0]) :]), bool(_CODE.search(chunk))
    text = text[: text.rindex(fold(tokens[-1])) + len(fold(tokens[-1]))]
    yield Term(text, Kind.NAME if is_name else Kind.WORD)
    yield from (Term(name.replace("_", ""), Kind.NAME) for name in _SNAKE.findall(text))
    parts = [part for token in tokens for part in (humps(token) if is_name else [token])]
    if len(parts) > 1:
        yield from (Term(fold(part), Kind.PART, 1 / len(parts)) for part in dict.fromkeys([*tokens, *parts]))
    if is_name and 1 < len(parts) != len(tokens):
        yield Term(fold(" ".join(parts)), Kind.PAIR, 0.5)
    if is_name and len(tokens) > 2:  # A path is often given with more folders than the history has it.
        yield Term(fold(" ".join(tokens[-2:])), Kind.PAIR, 0.5)
