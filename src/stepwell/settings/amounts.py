"""Numbers as people type them."""

import re

from stepwell.wording.typed import half_width

_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)\s*([%km]?)")
_FACTORS = {"": 1, "k": 1e3, "m": 1e6, "%": 0.01}
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


def amount(text: str) -> float | None:
    """Understands 32000, 32,000, 35%, 200k and 1.5m, in full width too."""
    match = _AMOUNT.fullmatch(_THOUSANDS.sub("", half_width(text).lower()))
    return round(float(match[1]) * _FACTORS[match[2]], 9) if match else None
