"""`mode=basic`: our settings in the form that DSH's own engine reads."""

from typing import Any

from stepwell.settings import Settings
from stepwell.tower.lines import Shape
from stepwell.tower.reasons import Reason


def stock_config(settings: Settings, shape: Shape, headroom: int) -> tuple[dict[str, Any], Reason]:
    """The keys to set on the engine, and the line at which it will really compact."""
    rules, window = settings.for_model(shape.provider, shape.model)
    wanted = rules.threshold_ratio * min(window or shape.window, shape.window)
    wanted = min(wanted, rules.threshold_tokens or wanted)
    line = int(min(wanted, shape.window - shape.reserve - headroom))
    # DSH compacts nothing at all when what it is to retain reaches its line.
    room = max(1, shape.window - shape.reserve)
    retain = rules.retain_ratio if rules.retain_ratio * room < line or line <= 0 else line / 2 / room
    config = {"auto": settings.auto, "thresholdRatio": wanted / shape.window, "retainRatio": retain}
    numbers: dict[str, int | str] = {"line": line, "window": shape.window}
    numbers |= {"reserve": shape.reserve, "headroom": headroom}
    return config, Reason("basic" if line > 0 else "basic-no-line", numbers)
