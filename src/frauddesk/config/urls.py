"""The addresses of other programs, which may hold a secret."""

from urllib.parse import urlsplit


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        named = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # whose message would quote part of the URL
        return False
    return named and url.isascii() and url.isprintable() and " " not in url
