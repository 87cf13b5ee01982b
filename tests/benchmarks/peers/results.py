"""Shows the results, which map each contender, evalstore first, to its seconds for each piece of work."""

import math

from tests.benchmarks.peers.contest import TARGETS

_LABELS_WIDTH = 180
_TENFOLD_WIDTH = 170
_ROW_HEIGHT = 30
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2430 } .quiet { fill: #667085 }
.ground { fill: #fff } .bar { fill: #4f63d2 } .grid { stroke: #d9dde5 } .target { stroke: #d97706; stroke-width: 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6e8ee } .quiet { fill: #98a2b3 } .ground { fill: #14171f } .grid { stroke: #343a48 }
}"""


def lead(results, work):
    """How many times as fast as the faster peer evalstore is."""
    ours, *peers = (times[work] for times in results.values())
    return min(filter(None, peers)) / ours


def table(results):
    lines = [["Work", *results, "Lead over the faster peer", "Target"], ["---"] * (len(results) + 3)]
    for work, target in TARGETS.items():
        figures = [_figure(work, times[work]) for times in results.values()]
        ratio = lead(results, work)
        lines.append([work, *figures, f"{_rounded(ratio)}x", f"{target}x" + ", missed" * (ratio < target)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(results, size):
    def x(ratio):
        return round(_LABELS_WIDTH + _TENFOLD_WIDTH * math.log10(max(ratio, 1)))

    bottom = 60 + _ROW_HEIGHT * len(TARGETS)
    shapes = [
        f'<text x="16" y="24" font-weight="600">Times as fast as the faster of {" and ".join([*results][1:])}</text>',
        f'<text class="quiet" x="16" y="43">{size:,} examples, logarithmic scale. Orange marks are the targets.</text>',
    ]
    for ratio in (1, 10, 100, 1000):
        shapes.append(f'<line class="grid" x1="{x(ratio)}" x2="{x(ratio)}" y1="56" y2="{bottom}"/>')
        shapes.append(f'<text class="quiet" x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio:,}x</text>')
    for row, (work, target) in enumerate(TARGETS.items()):
        y, ratio = 62 + _ROW_HEIGHT * row, lead(results, work)
        shapes += [
            f'<text x="{x(1) - 10}" y="{y + 15}" text-anchor="end">{work}</text>',
            f'<rect class="bar" x="{x(1)}" y="{y}" width="{x(ratio) - x(1)}" height="20"/>',
            f'<line class="target" x1="{x(target)}" x2="{x(target)}" y1="{y - 2}" y2="{y + 22}"/>',
            f'<text x="{x(max(ratio, target)) + 8}" y="{y + 15}">{_rounded(ratio)}x</text>',
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 30}"><style>{_STYLE}</style>'
    return "\n".join([head, '<rect class="ground" width="100%" height="100%"/>', *shapes, "</svg>\n"])


def _figure(work, seconds):
    if seconds is None:
        return "none"
    if work.endswith("clients"):
        return f"{_rounded(1 / seconds)}/s"
    return f"{_rounded(seconds)} s" if seconds >= 0.2 else f"{_rounded(seconds * 1000)} ms"


def _rounded(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
