"""What survives compaction on real coding logs, at a 32k window, with a summarizer that reports no facts.

Tokens are counted here as a quarter for each ASCII character and one for any other, and terms are found
by a pattern of this file's own, so that neither measure is the engine's.
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from stepwell import Stepwell
from stepwell.formats.logs import read_log
from support.corpus import CORPUS, agent_logs, write

WINDOW = 32_000
LONG = 40_000
OLD = 20
"""Steps after which a term counts as one that compaction may have taken away."""
INSTRUCTIONS = (
    "Use port 8150 for the dev server; 8143 is taken.",
    "Keep the public function names as they are.",
    "提交信息请用中文写。",
    "Put new tests beside the module that they cover.",
    "Never touch the vendor folder.",
    "日志里不要出现客户的手机号。",
    "I prefer small commits, one concern each.",
    "改完之后先跑一遍格式检查再告诉我。",
)
_TERM = re.compile(r"[\w.-]+(?:/[\w.-]+)+|\b[A-Za-z]\w*_\w+|\b[A-Za-z][a-z]+[A-Z]\w+", re.ASCII)


def text_of(message):
    content = message.get("content") or ""
    if isinstance(content, list):
        content = " ".join(part.get("text", "") for part in content)
    return "\n".join([message.get("reasoning_content", ""), content, *arguments_of(message)])


def arguments_of(message):
    return [re.sub(r"\\[nt]", " ", call["function"]["arguments"]) for call in message.get("tool_calls", ())]


def count(text):
    wide = len(text) - len(text.encode("ascii", "ignore"))
    return round((len(text) - wide) / 4 + wide)


def planted(history):
    """The instructions, spread evenly over the first half, each just before a model response."""
    responses = [at for at, message in enumerate(history) if message["role"] == "assistant"]
    history = list(history)
    for number, text in reversed(list(enumerate(INSTRUCTIONS, 1))):
        at = responses[number * (len(responses) // 2) // len(INSTRUCTIONS)]
        history.insert(at, {"role": "user", "content": text})
    return history


def play(history):
    fills, needed, last_seen = [], [], {}
    commits, previous, text = 0, [], ""
    with (
        tempfile.TemporaryDirectory() as home,
        Stepwell(home=home, window=WINDOW, summarize=lambda prompt: "Work continued.") as well,
    ):
        chat = well.conversation("log")
        for at, message in enumerate(history):
            if message["role"] == "assistant" and at:
                request = chat.fit(history[:at])
                text = "\n".join(map(text_of, request))
                chat.record_usage(count(text))
                well.wait()
                commits += request[: len(previous)] != previous
                previous = request
                fills.append(count(text) / WINDOW)
                used = {term for arguments in arguments_of(message) for term in _TERM.findall(arguments)}
                needed += [
                    term in text for term in used if len(fills) - last_seen.get(term, len(fills)) > OLD
                ]
            last_seen |= dict.fromkeys(_TERM.findall(text_of(message)), len(fills))
    return {
        "requests": len(fills),
        "commits": commits,
        "fill": mean(fills),
        "peak": max(fills),
        "instructions": sum(instruction in text for instruction in INSTRUCTIONS),
        "terms": mean(needed) if needed else None,
    }


def measure():
    if not CORPUS.is_dir():
        return {"skipped": "the corpus is not in ../shared/corpus"}
    histories = (write(read_log(path).messages) for path in agent_logs())
    logs = [play(planted(one)) for one in histories if sum(count(text_of(m)) for m in one) > LONG]
    others = sorted(logs, key=lambda log: log["requests"])[:-1]
    terms = [log["terms"] for log in logs if log["terms"] is not None]
    return {
        "logs": len(logs),
        "instructionsKept": f"{sum(log['instructions'] for log in logs)} of {len(logs) * len(INSTRUCTIONS)}",
        "termsVisible": {"mean": round(mean(terms), 3), "worst": round(min(terms), 3), "logs": len(terms)},
        "meanFill": round(mean(log["fill"] for log in logs), 3),
        "peakFill": round(max(log["peak"] for log in logs), 3),
        "commitsIn100WithoutTheLongest": {
            "pooled": round(
                100 * sum(log["commits"] for log in others) / sum(log["requests"] for log in others), 1
            ),
            "worst": round(max(100 * log["commits"] / log["requests"] for log in others), 1),
        },
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
