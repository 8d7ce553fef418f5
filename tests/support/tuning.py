"""A user's `stepwell` commands beside a running DSH, and what they show."""

import contextlib
import io
import json
import os
import sys
from unittest import mock

from stepwell.cli import main


def stepwell(box, *words):
    """What the command prints. It must succeed."""
    with (
        mock.patch.dict(os.environ, STEPWELL_HOME=str(box.home)),
        mock.patch.object(sys, "argv", ["stepwell", *words]),
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="utf-8")) as printed,
    ):
        try:
            main()
        except SystemExit as ended:
            assert not ended.code
    printed.seek(0)
    return printed.read()


def tune(box, **values):
    """`stepwell config set`."""
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}
    stepwell(box, "config", "set", *(f"{key}={text}" for key, text in texts.items()))


def status(box, session_id):
    return json.loads(stepwell(box, "status", session_id, "--json"))["conversation"]


def notices(session):
    """What the user has been shown in the chat as an error."""
    return [e["data"]["text"] for e in session.events("command/done") if e["data"]["kind"] == "error"]


def authors(events):
    """Who made each commit: "stepwell", or "dsh" for DSH's own engine."""
    summaries = (event["data"] for event in events if event["type"] == "compaction/summary")
    return ["stepwell" if data["provider"] == "stepwell" else "dsh" for data in summaries]
