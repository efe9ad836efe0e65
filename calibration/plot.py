"""The trade-off between naming strangers and naming known people, as an SVG that needs no plotting library."""

import numpy as np

from qareid.calibration.thresholds import Calibration

LEFT, TOP, WIDTH, HEIGHT = 70, 50, 520, 300
DECADES = 3  # of false matches, up to 100%


def trade_off_plot(calibration: Calibration) -> str:
    trial = calibration.trial

    def x(rate: float) -> float:
        return round(LEFT + WIDTH * (1 + np.log10(max(rate, 10.0**-DECADES)) / DECADES), 1)

    def y(share: float) -> float:
        return round(TOP + HEIGHT * (1 - share), 1)

    def point(threshold: float) -> tuple[float, float]:
        known = (trial.own_scores > threshold).sum() / max(len(trial.own_scores), 1)
        return x((trial.stranger_scores > threshold).mean()), y(known)

    def text(across: float, down: float, words: str, style: str = 'text-anchor="middle"') -> str:
        return f'<text x="{across}" y="{down}" {style}>{words}</text>'

    shapes = []
    for rate in np.logspace(-DECADES, 0, DECADES + 1):
        shapes += [f'<path d="M{x(rate)} {TOP}v{HEIGHT}" stroke="#ddd"/>', text(x(rate), y(0) + 20, f"{100 * rate:g}%")]
    for share in np.linspace(0, 1, 6):
        shapes += [
            f'<path d="M{LEFT} {y(share)}h{WIDTH}" stroke="#ddd"/>',
            text(LEFT - 22, y(share) + 5, f"{share:.0%}"),
        ]
    curve = " ".join("{},{}".format(*point(threshold)) for threshold in np.sort(trial.stranger_scores))
    across, down = point(calibration.bar)
    shapes += [
        f'<polyline points="{curve}" fill="none" stroke="#2563eb" stroke-width="2"/>',
        f'<circle cx="{across}" cy="{down}" r="5" fill="#dc2626"/>',
        text(across + 10, down + 18, f"threshold {calibration.thresholds.to_name(trial.people):.2f}", 'fill="#dc2626"'),
        text(LEFT + WIDTH / 2, TOP - 20, f"Known people named rightly, in a gallery of {trial.people} people"),
        text(LEFT + WIDTH / 2, y(0) + 45, "Strangers given a name"),
    ]
    frame = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 630 410" style="font:14px sans-serif;background:#fff"'
    return f"<svg {frame}>{''.join(shapes)}</svg>\n"
