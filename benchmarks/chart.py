"""Draws the README's chart from the first table of docs/performance.md."""

from html import escape

from benchmarks.store import ROOT

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/speed.svg"
COLUMN = "Speed"
WIDTH, LEFT, TOP, ROW = 640, 150, 34, 22
GAIN, LOSS, INK = "#2f7ed8", "#d9534f", "#767676"  # Each can be read on white and on black.


def read_speeds() -> dict[str, float]:
    lines = PAGE.read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if f"| {COLUMN} |" in line)
    heading, _, *rows = (line.split(" | ") for line in lines[start : lines.index("", start)])
    return {row[0].strip("|` "): float(row[heading.index(COLUMN)]) for row in rows}


def draw(speeds: dict[str, float]) -> str:
    scale = (WIDTH - LEFT - 50) / max(1, *speeds.values())
    height = TOP + ROW * len(speeds) + 6
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        f'<text x="{LEFT}" y="18">Speed over the faster of ONNX Runtime and OpenVINO</text>',
    ]
    for index, (model, speed) in enumerate(sorted(speeds.items(), key=lambda item: -item[1])):
        y, length = TOP + ROW * index, speed * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(model)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{ROW - 5}" '
            f'fill="{GAIN if speed >= 1 else LOSS}"/>',
            f'<text x="{LEFT + max(length, scale) + 6:.0f}" y="{y + 13}">{speed:.2f}</text>',
        ]
    parts.append(f'<path d="M{LEFT + scale:.0f} {TOP - 6}V{height}" stroke="{INK}"/></svg>\n')
    return "\n".join(parts)


if __name__ == "__main__":
    CHART.write_text(draw(read_speeds()))
