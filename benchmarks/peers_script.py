"""What every contestant of `peers.py` is given: one seeded conversation, and one scripted summarizer."""

import itertools
import random
import re
from dataclasses import dataclass, field

from support.model import Reply, Tool, count_tokens
from support.work import prose

STEP_SECONDS = 0.1
SUMMARY_SECONDS = 1.0
LONGEST_SUMMARY = 2000

INSTRUCTIONS = (
    "The staging database is read-only for us.",
    "注释统一用中文写。",
    "Dates go out in UTC, with the offset spelled out.",
    "Never edit the generated folder by hand.",
    "金额一律按分存成整数。",
    "We are staying on Python 3.11 this quarter.",
    "新增依赖之前先问我一声。",
    "对外接口的字段名保持不变。",
)
PATH = re.compile(r"src/[a-z]+/[a-z]+\d+\.py")
NAME = re.compile(r"(?<![a-z])(?:load|sync|check|merge|build|drain|price|route)_[a-z]+_[a-z]+")
SUMMARY_LINE = re.compile(r"Noted: .*")

_VERBS = ["load", "sync", "check", "merge", "build", "drain", "price", "route"]
_NOUNS = re.findall(
    r"\w+",
    "account batch carrier coupon depot draft event export fee grant hold invoice job label lease limit "
    "order parcel payout quota rate refund region report seat slot stock tariff tenant ticket vendor zone",
)
_REQUESTS = ("Now look at how {} handling works.", "Go on with the {} code.", "接着看 {} 相关的代码。")


@dataclass
class Script:
    files: dict[str, str] = field(default_factory=dict)
    turns: list[tuple[str, list[Reply]]] = field(default_factory=list)
    """What the user says, and the model's replies up to the end of that turn."""


def conversation(seed, turns, steps):
    """An agent that reads a code base. The instructions follow the opening task, in the first half."""
    rng, script = random.Random(seed), Script()
    names = ["_".join(words) for words in itertools.product(_VERBS, _NOUNS, _NOUNS)]
    rng.shuffle(names)
    ids = (f"call_{number:05}" for number in itertools.count())
    planted = {1 + at * (turns // 2 - 1) // len(INSTRUCTIONS): text for at, text in enumerate(INSTRUCTIONS)}

    def new_path():
        return f"src/{rng.choice(_NOUNS)}/{rng.choice(_NOUNS)}{len(names)}.py"

    def read_new():
        path = new_path()
        size = min(round(rng.lognormvariate(8.1, 0.7)), 20_000)
        script.files[path] = _source(rng, names, size, chinese=rng.random() < 0.2)
        return Tool("read", {"file_path": path}, next(ids))

    def calls():
        chance = rng.random()
        if chance < 0.55 or not script.files:
            return [read_new() for _ in range(rng.choices([1, 2, 6], [85, 12, 3])[0])]
        # Any earlier file is as likely as any other, so no way of choosing what to keep is favored.
        path = rng.choice(list(script.files))
        name = rng.choice(NAME.findall(script.files[path]))
        if chance < 0.85:
            return [Tool("grep", {"pattern": name, "path": path}, next(ids))]
        if chance < 0.92:
            return [Tool("read", {"file_path": path}, next(ids))]
        content = f"{name}(None)\n{_source(rng, names, 600, chinese=False)}"
        return [Tool("write", {"file_path": new_path(), "content": content}, next(ids))]

    for turn in range(turns):
        request = rng.choice(_REQUESTS).format(rng.choice(_NOUNS)) if turn else "Review this code base."
        replies = [Reply(prose(rng.random(), 100), calls()) for _ in range(steps)]
        said = f"{request} {planted.get(turn, '')}".strip()
        script.turns.append((said, [*replies, Reply(prose(rng.random(), 400))]))
    return script


def _source(rng, names, characters, chinese):
    body = 200 if chinese else 400
    return "\n".join(
        f'def {names.pop()}(item):\n    """{prose(rng.random(), body, chinese)}"""\n'
        for _ in range(max(1, characters // 480))
    )


def summarize(call):
    """As good as a summarizer can be at what is measured, on the text that it is sent.

    It repeats every instruction, then lists paths and then names, the latest first. It writes an eighth of
    what it reads, within LONGEST_SUMMARY tokens and any number of words that the prompt allows.
    """
    room = min(count_tokens(call.text) / 8, LONGEST_SUMMARY)
    if words := re.search(r"at most (\d+) words", call.text):
        room = min(room, int(words[1]) * 4 / 3)
    lines = [f"Noted: {text}" for text in INSTRUCTIONS if text in call.text] + ["Noted: code was read."]
    room -= count_tokens("\n".join(lines))
    for term in dict.fromkeys(PATH.findall(call.text)[::-1] + NAME.findall(call.text)[::-1]):
        if (room := room - count_tokens(f" {term}")) < 0:
            break
        lines[-1] += f" {term}"
    return Reply("\n".join(lines), delay=SUMMARY_SECONDS)
