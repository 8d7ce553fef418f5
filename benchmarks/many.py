"""The first page and search over all, with 2,000 conversations against 200: `many.py [FEW MANY]`.

Both archives are open at once and take turns. The panel's routes are called without HTTP, and the command
without starting Python, since those constant costs would flatter the ratio.
"""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from search import Language

from stepwell import Stepwell
from stepwell.archive.store import Archive
from stepwell.panel.handler import Panel
from stepwell.settings.saved import Config
from support.cli import stepwell
from support.postgres import Postgres

MESSAGES = 20
ROUNDS = 15
ALLOWED = 5
EVERYWHERE = "Fix the failing tests"


def fill(home, count):
    """The smaller archive is the beginning of the larger. Gives the queries, by kind."""
    language, queries = Language(chinese=False), {}
    with Stepwell(home=home, window=128_000) as well:
        for number in range(count):
            texts = [f"{EVERYWHERE} of job{number}.", *(" ".join(language.draw(60)) for _ in range(MESSAGES))]
            messages = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
            well.conversation(f"talk{number}").fit(messages)
            queries = queries or {
                "in one": "job0",
                "in all": EVERYWHERE,
                "a phrase": f'"{" ".join(texts[1].split()[:5])}"',
                "common words": "the test error",
                "a question": f"what did we decide about {' '.join(texts[2].split()[:10])}",
                "in none": "KeyError: no_such_key_anywhere",
            }
    return queries


@contextlib.contextmanager
def archive_of(count, url):
    """Gives what is timed, by name."""

    def environment():
        return mock.patch.dict(os.environ, STEPWELL_ARCHIVE=url)

    def route(path, **query):
        def call():
            assert panel.handle("GET", f"api/{path}", query).status == 200

        return call

    def command(query):
        def call():
            with environment():
                assert stepwell(home, "search", "--all", query).code == 0

        return call

    with tempfile.TemporaryDirectory() as folder:
        with environment():
            queries = fill(home := Path(folder), count)
            archive = Archive(home)
        with contextlib.closing(archive):
            assert archive.totals("").conversations == count
            panel = Panel(archive, Config(home))
            yield {
                "list": route("catalog"),
                "filter, in one": route("catalog", filter="job0."),
                "filter, in all": route("catalog", filter="failing tests"),
                **{f"search, {kind}": route("search-all", query=query) for kind, query in queries.items()},
                **{f"command, {kind}": command(query) for kind, query in queries.items()},
            }


def milliseconds(call):
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def compare(counts, urls):
    found = {}
    with archive_of(counts[0], urls[0]) as few, archive_of(counts[1], urls[1]) as many:
        for name in few:
            pairs = [(milliseconds(few[name]), milliseconds(many[name])) for _ in range(ROUNDS)]
            less, more = map(median, zip(*pairs, strict=True))
            found[name] = {"fewMs": round(less, 1), "manyMs": round(more, 1), "ratio": round(more / less, 1)}
    worst = max(timed["ratio"] for timed in found.values())
    return {"conversations": counts, **found, "worstRatio": worst, "withinBound": worst <= ALLOWED}


def main(counts):
    print(json.dumps({"sqlite": compare(counts, ["", ""])}, indent=2), flush=True)
    with Postgres() as server:
        print(json.dumps({"postgres": compare(counts, [server.database(), server.database()])}, indent=2))


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [200, 2000])
