"""What may be given as a provider's address."""

from urllib.parse import urlsplit

from stepwell.errors import InputError


def checked(text: str, what: str) -> str:
    """The text is never repeated in an error, since it may hold a key."""
    try:
        url = urlsplit(text.strip())
        usable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{what} must be an http or https address, such as https://api.deepseek.com")
    if url.username or url.password or url.query or url.fragment:
        raise InputError(f"{what} takes no user name, password or query; clients send their own credentials")
    return url.geturl()
