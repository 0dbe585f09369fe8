"""The generated parts of a page."""

import re
import textwrap
from collections.abc import Mapping


def fill(page: str, parts: Mapping[str, str]) -> str:
    """Replaces what stands between each pair of markers."""
    for name, text in parts.items():
        start, end = f"<!-- generated: {name} -->", f"<!-- end: {name} -->"
        before, _, after = re.split(f"{start}|{end}", page)
        page = f"{before}{start}\n{text}\n{end}{after}"
    return page


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False, break_long_words=False)
