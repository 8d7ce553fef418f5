"""The `stepwell` command, run in this process with streams like those that users have."""

import io
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from stepwell.cli import main

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "shipping.jsonl"


@dataclass(frozen=True)
class Ran:
    code: int
    data: bytes
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.data)

    @property
    def error(self):
        """The one line of a refusal."""
        assert (self.code, self.out) == (1, ""), self.err
        (line,) = self.err.splitlines()
        assert line.startswith("stepwell: ")
        return line


def stepwell(home, *words, encoding="utf-8", columns=0, typed=""):
    """With `columns`, the streams are a terminal of that width. Without, they are pipes."""

    class Stream(io.TextIOWrapper):
        def isatty(self):
            return bool(columns)

    stdin, out, err = (Stream(io.BytesIO(data), encoding) for data in (typed.encode(), b"", b""))
    size = os.terminal_size((columns, 24))
    with (
        mock.patch.dict(os.environ, STEPWELL_HOME=str(home), COLUMNS=""),
        mock.patch("os.get_terminal_size", return_value=size, side_effect=None if columns else OSError),
        mock.patch.multiple(sys, argv=["stepwell", *map(str, words)], stdin=stdin, stdout=out, stderr=err),
    ):
        try:
            main()
        except SystemExit as ended:
            code = ended.code
    data, errors = (stream.detach().getvalue() for stream in (out, err))
    return Ran(code, data, data.decode(encoding, "replace"), errors.decode(encoding))


def chat(*said, steps=12, output="result " * 120):
    """OpenAI messages in which a run of tool calls follows each thing that the user said."""
    messages = []
    for turn, text in enumerate(said):
        messages.append({"role": "user", "content": text})
        for step in range(steps):
            function = {"name": "read", "arguments": json.dumps({"path": f"file_{turn}_{step}.py"})}
            call = {"id": f"c{turn}-{step}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        messages.append({"role": "assistant", "content": "Done."})
    return messages


def saved(path, messages):
    path.write_text(json.dumps(messages), encoding="utf-8")
    return path
