"""Writes the fixtures of a new storage format: `python tests/released/record.py`. Old ones never change."""

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import zstandard

from stepwell.archive.migrations import MIGRATIONS
from stepwell.archive.postgres.migrations import MIGRATIONS as ON_POSTGRES
from stepwell.archive.store import FILE_NAME
from support.history import Talk, answer, user
from support.postgres import Postgres
from support.work import workplace

PIXEL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501


def archive(home):
    """Summaries, digests, merges, a pin, an image, a rewind and a clipped entry."""
    with Talk(home, window=8_000, retain_recent_groups=3) as talk:
        picture = [
            {"type": "text", "text": "端口用 8150。"},
            {"type": "image_url", "image_url": {"url": PIXEL}},
        ]
        talk.send({"role": "system", "content": "Be brief."}, user(picture))
        talk.call("古书里的麒麟 and a retry_budget")
        talk.call("Written.", "write", file_path="src/server.py", content="x")
        talk.call("Saved.", "todo_write", todos=[{"content": "Move the port"}])
        talk.chat.pin("Deploy only from main.")
        talk.work(30)
        talk.send(answer("A wrong turn."), user("Go back."))
        del talk.history[-2:]
        talk.restart(summarize=None)
        talk.work(8)
        talk.call("A long result. " * 3000)
    return {"history": talk.history, "request": talk.request}


def session(root):
    with workplace(root) as agent:
        with agent.box.start() as dsh:
            session = dsh.session()
            agent.run(session, "端口用 8150。", [agent.reading("古书里的麒麟 and a retry_budget")])
            session.command("/pin Deploy only from main.")
            agent.run(session, "Go on.", agent.readings(40))
        lines = [json.dumps(without_prompts(event)) for event in agent.box._log(session.id)]
    return "\n".join(lines).replace(str(agent.box.work), "{work}").encode()


def without_prompts(event):
    """DSH's own wording is not ours to keep."""
    data, stand_in = event.get("data", {}), [{"type": "text", "text": "(DSH's text)"}]
    kind = data.get("source", {}).get("kind") if event["type"] == "user/message" else None
    if event["type"] == "system/message":
        data["message"]["content"] = stand_in
    elif event["type"] == "request/header":
        del data["header"]["tools"]
    elif kind == "runtime-context":
        data["content"], data["source"]["sections"] = stand_in, [{"name": "context", "text": "(DSH's text)"}]
    elif kind == "compact-checkpoint" and len(data["content"]) > 1:
        data["content"][0]["text"] = "(DSH's text)\n\n<compacted-summary>"
    return event


def on_sqlite(root):
    files = {"conversation.json": json.dumps(archive(root / "home")).encode()}
    files[FILE_NAME] = (root / "home" / FILE_NAME).read_bytes()
    return files | {"dsh-session.jsonl": session(root / "dsh")}


def on_postgres(root):
    with Postgres() as server, mock.patch.dict(os.environ, STEPWELL_ARCHIVE=(url := server.database())):
        files = {"conversation.json": json.dumps(archive(root)).encode()}
        # Without the lines that only the newest psql knows.
        return files | {"dump.sql": re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", server.dump(url))}


def main():
    makers = {f"format-{len(MIGRATIONS)}": on_sqlite, f"postgres-{len(ON_POSTGRES)}": on_postgres}
    for name, make in makers.items():
        if not (folder := Path(__file__).with_name(name)).exists():
            with tempfile.TemporaryDirectory() as root:
                files = make(Path(root))
            folder.mkdir()
            for file, content in files.items():
                (folder / f"{file}.zst").write_bytes(zstandard.compress(content, 19))


if __name__ == "__main__":
    main()
