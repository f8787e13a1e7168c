"""Drawing the curves as an SVG, with a panel for each data set."""

import math
from html import escape

Figures = dict[str, dict[str, dict[str, float]]]  # B-cubed F1 by data set, method and number of answers
_STYLES = {
    "questions": ("groupcheck's questions", "#1f5fbf", "none"),
    "random": ("random questions", "#b25e09", "5 3"),
    "dedupe": ("dedupe's active learning", "#5b6475", "2 3"),
}
_PANEL, _LEFT, _WIDTH, _TOP, _HEIGHT = 290, 56, 220, 56, 200


def draw(figures: Figures) -> str:
    width = _PANEL * len(figures) + 10
    parts = [f'<rect width="{width}" height="305" fill="white"/>']
    parts += [
        f'<text x="12" y="{_TOP + 100}" text-anchor="middle" transform="rotate(-90 16 {_TOP + 100})">B³ F1</text>'
    ]
    for place, (title, colour, dashes) in enumerate(_STYLES.values()):
        x = _LEFT + 210 * place
        parts.append(f'<path d="M{x} 14h26" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"/>')
        parts.append(f'<text x="{x + 32}" y="18">{title}</text>')
    for place, (name, curves) in enumerate(sorted(figures.items())):
        parts += [f'<g transform="translate({_PANEL * place + _LEFT} {_TOP})">', *_panel(name, curves), "</g>"]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} 305" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _panel(name: str, curves: dict[str, dict[str, float]]) -> list[str]:
    lowest = math.floor(5 * min(f1 for curve in curves.values() for f1 in curve.values())) / 5

    def y(f1: float) -> float:
        return round(_HEIGHT * (1 - f1) / (1 - lowest), 1)

    parts = [f'<text y="-10" font-weight="bold">{escape(name)}</text>']
    parts.append(f'<text x="{_WIDTH / 2}" y="{_HEIGHT + 36}" text-anchor="middle">answers</text>')
    for step in range(5):
        f1 = lowest + (1 - lowest) * step / 4
        parts.append(f'<path d="M0 {y(f1)}h{_WIDTH}" stroke="#dde1e8"/>')
        parts.append(f'<text x="-6" y="{y(f1) + 4}" text-anchor="end">{f1:.2f}</text>')
        parts.append(f'<text x="{_WIDTH * step / 4}" y="{_HEIGHT + 18}" text-anchor="middle">{50 * step}</text>')
    for method in filter(curves.__contains__, _STYLES):
        curve, (_, colour, dashes) = curves[method], _STYLES[method]
        points = sorted((_WIDTH * int(answers) / 200, y(f1)) for answers, f1 in curve.items())
        line = " ".join(f"{across},{down}" for across, down in points)
        parts.append(
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"/>'
        )
        parts += [f'<circle cx="{across}" cy="{down}" r="3" fill="{colour}"/>' for across, down in points]
    return parts
