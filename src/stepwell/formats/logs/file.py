"""A log file's bytes as JSON records, whether it is one document or JSON Lines, plain or zstd."""

import json
from collections import Counter
from pathlib import Path

import zstandard

from stepwell.errors import InputError
from stepwell.formats.fields import Raw, mappings
from stepwell.formats.logs.log import BLANK_LINES, DAMAGED_TAIL, OTHER_RECORDS, UNDECODABLE, UNREADABLE_LINES

MAX_BYTES = 512 * 2**20

_CHUNK = 2**20
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


def read_records(path: Path, skipped: Counter[str]) -> list[Raw]:
    """The objects of an array or of JSON Lines, or the one object that the file holds."""
    text = _read_text(path, skipped)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        # A broken document can have lines that parse by themselves, and they would be a misreading.
        spread = text.lstrip().partition("\n")[0].strip() in ("[", "{")
        records = [] if spread else _lines(text, skipped)
        if not records:
            raise InputError(f"{path} is neither JSON nor JSON Lines: {error}") from None
        return records
    values = document if isinstance(document, list) else [document]
    records = mappings(values)
    skipped += Counter({OTHER_RECORDS: len(values) - len(records)})
    return records


def _lines(text: str, skipped: Counter[str]) -> list[Raw]:
    records = []
    # Not splitlines(), which also breaks at characters that JSON strings may hold.
    for line in text.removesuffix("\n").split("\n"):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            skipped[UNREADABLE_LINES if line.strip() else BLANK_LINES] += 1
            continue
        if isinstance(value, dict):
            records.append(value)
        else:
            skipped[OTHER_RECORDS] += 1
    return records


def _read_text(path: Path, skipped: Counter[str]) -> str:
    data = _read_bytes(path)
    if data.startswith(zstandard.FRAME_HEADER):
        data = _decompress(path, data, skipped)
    text = data.decode(json.detect_encoding(data), errors="replace")
    skipped += Counter({UNDECODABLE: text.count(_REPLACEMENT) - data.count(_REPLACEMENT.encode())})
    return text


def _read_bytes(path: Path) -> bytearray:
    data = bytearray()
    try:
        _check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            # A pipe has no size until it has been read.
            while chunk := file.read(_CHUNK):
                data += chunk
                _check_size(path, len(data))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return data


def _decompress(path: Path, compressed: bytearray, skipped: Counter[str]) -> bytearray:
    data = bytearray()
    try:
        with zstandard.ZstdDecompressor().stream_reader(compressed) as reader:
            # A read stops at the end of a frame, so damage costs only the frames from there on.
            while chunk := reader.read(_CHUNK):
                data += chunk
                _check_size(path, len(data), " once decompressed")
    except zstandard.ZstdError:
        skipped[DAMAGED_TAIL] += 1
    if not data:
        raise InputError(f"{path} is a zstd file that is empty or damaged")
    return data


def _check_size(path: Path, size: int, when: str = "") -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB{when}")
