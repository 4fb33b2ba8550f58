"""A user's text, made safe to show."""

import re
from collections.abc import Sequence


def printable(text: str) -> str:
    """With each control character escaped, which a terminal would obey and XML does not allow."""
    controls = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], text)


def span(interval: Sequence[float] | None) -> str:
    return " to ".join(map(number, interval)) if interval else "unknown"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
