"""Typed access to JSON that someone else wrote."""

import json
from collections.abc import Collection
from typing import Any

from stepwell.errors import InputError

Raw = dict[str, Any]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: object) -> Raw:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Raw]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def kind(value: object) -> str:
    return string(mapping(value).get("type"))


def plain(raw: Any) -> Any:
    """Programs append an SDK's own response object to their history, or a message with its blocks."""
    if isinstance(raw, dict):
        parts = raw.get("content")
        if isinstance(parts, list) and any(hasattr(part, "model_dump") for part in parts):
            return {**raw, "content": list(map(plain, parts))}
        return raw
    if not hasattr(raw, "model_dump"):
        return raw
    # As the SDKs send their own: `_dump_request_model` in openai, and `_utils/_json.py` in anthropic.
    sent = {"by_alias": True, "exclude": getattr(raw, "__api_exclude__", None)}
    return raw.model_dump(mode="json", exclude_none=True, **(sent if hasattr(raw, "to_dict") else {}))


def as_text(value: object) -> str:
    """A string as it is, nothing as the empty string, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"a message holds a value that is not plain JSON: {error}") from None


def require_object(value: object, what: str) -> Raw:
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object, not {type(value).__name__}")
    return value


def require_role(raw: object, roles: Collection[str]) -> str:
    role = string(require_object(raw, "a message").get("role"))
    if role not in roles:
        found = f"the role {role[:40]!r}" if role else "no role"
        raise InputError(f"a message has {found}; expected one of {', '.join(roles)}")
    return role
