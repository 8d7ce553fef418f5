"""`stepwell search`."""

from dataclasses import asdict
from typing import Annotated

import typer

from stepwell.cli.conversations import AsJson, Id, recall_of
from stepwell.cli.output import say, write_json


def search(
    id: Id,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help='Words, a ref, or a "quoted phrase".')],
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=30, help="The most hits.")] = 10,
    user_only: Annotated[bool, typer.Option("--user-only", help="Search only what the user said.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search a conversation's whole history."""
    from stepwell.cli.columns import table
    from stepwell.reading.recall import INCOMPLETE

    with recall_of(id) as recall:
        hits = recall.search(" ".join(query), limit, user_only)
    if as_json:
        write_json([asdict(hit) for hit in hits])
    elif hits:
        say(*table([(hit.ref, f"in {hit.block or 'context'}", hit.speaker, hit.snippet) for hit in hits]))
        if not any(hit.complete for hit in hits):
            say(INCOMPLETE)
    else:
        say("No message matches.")
