"""The `--window` option."""

import re

from stepwell.errors import InputError


def window_tokens(window: str) -> int:
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([km]?)", window.strip().lower()):
        return round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]])
    raise InputError(f"--window takes a number of tokens such as 32000 or 128k, not {window[:40]!r}")
