"""Bars that compare products, as SVG."""

from html import escape

PANEL, BAR, COLUMNS = 290, 20, 3
COLOURS = ("#2563eb", "#9ca3af")


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def draw(results):
    """`results` are by product, then by measure. Each measure has a panel, with a linear scale of its own."""
    measures = list(next(iter(results.values())))
    height = 44 + len(results) * (BAR + 4)
    parts = []
    for place, what in enumerate(measures):
        x, y = 16 + place % COLUMNS * PANEL, 28 + place // COLUMNS * height
        parts.append(f'<text x="{x}" y="{y}" font-weight="600">{escape(what)}</text>')
        longest = max(found[what] for found in results.values()) or 1
        for row, (name, found) in enumerate(results.items()):
            top, width = y + 10 + row * (BAR + 4), max(1, round(125 * found[what] / longest))
            parts += [
                f'<text x="{x}" y="{top + 14}" fill="#4b5563">{escape(name)}</text>',
                f'<rect x="{x + 98}" y="{top}" width="{width}" height="{BAR}" fill="{COLOURS[bool(row)]}"/>',
                f'<text x="{x + 104 + width}" y="{top + 14}">{figure(found[what])}</text>',
            ]
    size = f'width="{COLUMNS * PANEL + 16}" height="{-(-len(measures) // COLUMNS) * height + 8}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="#fff" rx="6"/>', *parts, "</svg>\n"])
