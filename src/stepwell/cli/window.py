"""The `--window` option."""

from stepwell.errors import InputError
from stepwell.settings.amounts import SIZE, amount

_LARGEST = 1e15


def window_tokens(window: str, least: int = 0) -> int:
    found = amount(window, SIZE)
    if found is None or found > _LARGEST:
        raise InputError(f"--window takes a number of tokens such as 32000 or 128k, not {window[:40]!r}")
    if round(found) < least:
        raise InputError(f"--window takes at least {least} tokens, not {round(found)}")
    return round(found)
