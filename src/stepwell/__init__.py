"""Keeps a long LLM conversation inside its context window.

What this module exports, and `stepwell.hosts.langchain.StepwellMiddleware`, is the whole public interface.
Every other module may change in any release.
"""

from typing import TYPE_CHECKING

from stepwell.errors import StepwellError

if TYPE_CHECKING:
    from stepwell.hosts.library.async_well import AsyncStepwell
    from stepwell.hosts.library.well import Stepwell

__all__ = ["AsyncStepwell", "Stepwell", "StepwellError"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that the command line starts without the engine.
    if name == "Stepwell":
        from stepwell.hosts.library.well import Stepwell

        return Stepwell
    if name == "AsyncStepwell":
        from stepwell.hosts.library.async_well import AsyncStepwell

        return AsyncStepwell
    raise AttributeError(f"module 'stepwell' has no attribute {name!r}")
