"""What the provider's counts teach about our estimates. One odd count teaches nothing."""

from dataclasses import dataclass, replace

from stepwell.tower import tokens

_ODD = 1.3
"""A count is odd if it is off by more than this factor."""


@dataclass(frozen=True, slots=True)
class Calibration:
    scale: float
    """Real tokens for each estimated one."""
    surplus: int
    """Real tokens that the attachments in view cost beyond their estimate."""
    settled: bool
    """The last count was as expected, so an odd one is believed only when the next is odd too."""


def calibrated(known: Calibration, estimated: int, reported: int, attached: bool) -> Calibration:
    """`estimated` is without the surplus. What an attachment costs says nothing about text."""
    if estimated < tokens.TOO_SMALL_TO_TELL:
        return known
    odd = not 1 / _ODD < reported / (estimated * known.scale + known.surplus) < _ODD
    if odd and known.settled:
        return replace(known, settled=False)
    scale = tokens.calibrate(known.scale, estimated, reported)
    if not attached:
        return Calibration(scale, 0, not odd)
    scale = min(scale, max(known.scale, 1))
    return Calibration(scale, max(0, round(reported - estimated * scale)), not odd)
