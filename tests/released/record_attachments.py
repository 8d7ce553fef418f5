"""Records `attachments/` with the release of storage format 1, which only counted attachments.

PYTHONPATH=<that release>/src:tests python tests/released/record_attachments.py
"""

import json
import tempfile
from pathlib import Path

import zstandard

from stepwell import Stepwell
from stepwell.archive.store import FILE_NAME
from support import attachments as make

IMAGE = {"type": "image_url", "image_url": {"url": make.data_url("image/png", make.png(64, 64))}}
HISTORIES = {
    "talk": [
        {"role": "user", "content": ["Read the lease.", make.chat_file(make.lease(25)), IMAGE]},
        {"role": "assistant", "content": "Read."},
        {"role": "user", "content": [make.search_result("Rent is due on Lammas Day.")]},
    ],
    "clipped": [
        {"role": "user", "content": [make.text_document("Clause by clause. " * 9000 + "Signed at Thornby.")]}
    ],
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        with Stepwell(home=home, window=16_000, summarize=lambda prompt: "Nothing yet.") as well:
            saved = {
                name: {"history": history, "request": well.conversation(name).fit(history)}
                for name, history in HISTORIES.items()
            }
        files = {
            FILE_NAME: Path(home, FILE_NAME).read_bytes(),
            "conversations.json": json.dumps(saved).encode(),
        }
    (folder := Path(__file__).with_name("attachments")).mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / f"{name}.zst").write_bytes(zstandard.compress(data, 19))
