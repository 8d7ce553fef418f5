"""A program: `extract.py KIND` takes a file on its input, and prints what it finds as lines of JSON.

Parsers of other people's files can crash, loop or fill the memory, and one in C cannot be interrupted. So
they run here, in a process that ends itself in time. What it has printed by then counts. It imports nothing
of Stepwell's, to start quickly.
"""

import html
import io
import json
import os
import re
import sys
import threading
import time
from collections.abc import Iterator

_CPU_SECONDS = 3
_MEMORY = 2**30
_MOST_CHARS = 4_000_000
"""A few compressed bytes can hold any amount of text."""
_BREAK = re.compile(r"</(?:\w+:[ph]|row)>|<\w+:(?:br|line-break)\b[^<>]*>")
_GAP = re.compile(r"<\w+:(?:tab|s)/>")
_TAG = re.compile(r"<[^<>]*>")
_WITH_TEXT = re.compile(
    r"word/(?:document|footnotes)\.xml|content\.xml|(?:ppt/slides/slide|xl/worksheets/sheet)\d+\.xml"
)

Finding = dict[str, str | float]


def _pdf(data: bytes) -> Iterator[Finding]:
    import pypdfium2

    document = pypdfium2.PdfDocument(data)
    yield {"pages": len(document)}
    for number in range(len(document)):
        try:
            yield {"text": document[number].get_textpage().get_text_bounded().replace("\r\n", "\n")}
        except pypdfium2.PdfiumError:
            yield {"text": ""}


def _recording(data: bytes) -> Iterator[Finding]:
    from tinytag import TinyTag

    yield {"seconds": TinyTag.get(file_obj=io.BytesIO(data), tags=False).duration or 0}


def _office(data: bytes) -> Iterator[Finding]:
    """Word, PowerPoint, Excel and OpenDocument files are all XML in a ZIP."""
    import zipfile

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        strings = archive.read("xl/sharedStrings.xml").decode() if "xl/sharedStrings.xml" in names else ""
        shared = [_plain(item) for item in strings.split("</si>")]
        for name in sorted(filter(_WITH_TEXT.fullmatch, names), key=lambda name: (len(name), name)):
            xml = archive.read(name).decode(errors="replace")
            yield {"text": _sheet(xml, shared) if name.startswith("xl/") else _plain(xml)}


def _sheet(xml: str, shared: list[str]) -> str:
    def cell(xml: str) -> str:
        value = _plain(xml.rpartition("</f>")[2])
        return shared[int(value)] if ' t="s"' in xml and value.isdigit() else value

    return "\n".join("\t".join(map(cell, row.split("</c>")[:-1])) for row in xml.split("</row>")[:-1])


def _plain(xml: str) -> str:
    return html.unescape(_TAG.sub("", _GAP.sub(" ", _BREAK.sub("\n", xml)))).strip()


def _end_in_time() -> None:
    while time.process_time() < _CPU_SECONDS:
        time.sleep(0.05)
    os._exit(1)


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    threading.Thread(target=_end_in_time, daemon=True).start()
    read = {"PDF": _pdf, "office": _office, "recording": _recording}[sys.argv[1]]
    room = _MOST_CHARS
    for finding in read(sys.stdin.buffer.read()):
        text = str(finding.get("text", ""))
        print(json.dumps({"text": text[:room]} if text else finding), flush=True)
        if (room := room - len(text)) < 0:
            sys.exit("it holds too much text")


if __name__ == "__main__":
    main()
