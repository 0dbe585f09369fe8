"""Draws the watchers' costs as an SVG bar chart."""

import statistics
from collections.abc import Mapping, Sequence

_WIDTH, _LEFT, _RIGHT, _ROW = 760, 170, 70, 22
_OURS, _THEIRS = "#1a7f64", "#9aa5b1"


def draw(columns: Mapping[str, Sequence[Mapping[str, float]]], names: Sequence[str]) -> str:
    """A group of bars for each column, with the first name marked. Whiskers span the rounds."""
    most = max(costs[name] for results in columns.values() for costs in results for name in names)
    scale = (_WIDTH - _LEFT - _RIGHT) / most
    parts, y = [_text(16, 28, "CPU for each event, in µs (less is better)", size=16)], 40
    for title, results in columns.items():
        parts.append(_text(16, y := y + _ROW + 6, title, weight="bold"))
        for name in names:
            y += _ROW
            figures = [costs[name] for costs in results]
            median = statistics.median(figures)
            low, high = (_LEFT + pick(figures) * scale for pick in (min, max))
            parts += [
                _text(16, y, name),
                f'<rect x="{_LEFT}" y="{y - 13}" width="{median * scale:.1f}" height="16" '
                f'fill="{_OURS if name == names[0] else _THEIRS}"/>',
                f'<path d="M{low:.1f} {y - 5}H{high:.1f}" stroke="#1f2933"/>',
                _text(round(high) + 6, y, f"{median:,.0f}"),
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 20}" '
            'font-family="sans-serif" fill="#1f2933">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, text: str, size: int = 13, weight: str = "normal") -> str:
    return f'<text x="{x}" y="{y}" font-size="{size}" font-weight="{weight}">{text}</text>'
