"""The rows that have a target, as SVG: a bar for each ratio, on a logarithmic scale."""

from html import escape
from math import ceil, floor, log10

from benchmarks.report import Result, measured, met, number, ratio

_WIDTH, _LEFT, _RIGHT, _TOP, _PITCH = 1000, 470, 830, 64, 22
_COLOURS = {True: "#1f6fb2", False: "#d1541c"}


def _text(x: float, y: float, text: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text.replace("`", ""))}</text>'


def _upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def plot(results: dict[str, Result]) -> str:
    rows = [row for result in results.values() for row in result.get("rows", []) if row["limit"] is not None]
    gains = [0, *(log10(gain) for row in rows for gain in (row["theirs"] / row["ours"], 1 / row["limit"]))]
    low, high, bottom = floor(min(gains)), max(1, ceil(max(gains))), _TOP + _PITCH * len(rows)

    def x(gain: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (log10(gain) - low) / (high - low)

    marks = [_text(12, 22, "lampi against each yardstick. Further right is better, and a black tick is the target.")]
    for power in range(low, high + 1):
        label = f"{number(10**power)}×" if power >= 0 else f"1/{number(10**-power)}"
        marks.append(_upright(x(10**power), _TOP - 6, bottom, "#ddd" if power else "#888"))
        marks.append(_text(x(10**power), _TOP - 12, label, "middle", "#666"))
    for index, row in enumerate(rows):
        top, good = _TOP + _PITCH * index, bool(met(row))
        left, right = sorted((x(1), x(row["theirs"] / row["ours"])))
        outcome = ratio(row["ours"] / row["theirs"], row["key"]) + ", MISSED" * (not good)
        marks += [
            _text(_LEFT - 12, top + 13, f"{measured(row)}: {row['against']}", "end"),
            f'<path d="M{left:.1f} {top + 3}h{max(1, right - left):.1f}v12H{left:.1f}z" fill="{_COLOURS[good]}"/>',
            _upright(x(1 / row["limit"]), top, top + 18, "#000", 2),
            _text(_RIGHT + 12, top + 13, outcome, colour=_COLOURS[good]),
        ]
    size = f'viewBox="0 0 {_WIDTH} {bottom + 12}" font-family="Helvetica, Arial, sans-serif" font-size="12"'
    paper = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', paper, *marks, "</svg>\n"])
