"""Stepwell for LangChain's `create_agent`. `StepwellMiddleware` is public, and stays working for good."""

try:
    from stepwell.hosts.langchain.middleware import StepwellMiddleware
except ModuleNotFoundError as error:
    if not (error.name or "").startswith(("langchain", "langgraph")):
        raise
    raise ImportError(
        'this needs stepwell[langchain]; in the clone, run: pip install ".[langchain]"'
    ) from None

__all__ = ["StepwellMiddleware"]
