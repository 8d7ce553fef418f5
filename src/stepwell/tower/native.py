"""`mode=basic`: where a host's own engine compacts under our settings."""

from stepwell.tower.lines import Rules, Shape
from stepwell.tower.reasons import Reason


def wanted_line(rules: Rules, shape: Shape, own_window: int | None) -> float:
    window = min(own_window or shape.window, shape.window)
    return min(rules.threshold_ratio * window, rules.threshold_tokens or window)


def native_decision(rules: Rules, shape: Shape, own_window: int | None, headroom: int) -> Reason:
    """With the line at which it really will, which its reserve and headroom may lower."""
    line = min(round(wanted_line(rules, shape, own_window)), max(1, shape.window - shape.reserve) - headroom)
    numbers: dict[str, int | str] = {"line": line, "window": shape.window}
    numbers |= {"reserve": shape.reserve, "headroom": headroom}
    return Reason("basic" if line > 0 else "basic-no-line", numbers)
