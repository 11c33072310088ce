"""Self-contained HTML pages, and the plots in them."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jinja2

from recgym import __version__
from recgym.config import format_duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under colour blindness, and three dark ones.
COLOURS = (
    *("#777777", "#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"),
    *("#000000", "#882255", "#999933"),
)


def render_page(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"duration": format_duration, "value": _format_value}
    return templates.get_template(template).render(version=__version__, **values)


def plot(draw: Callable[["Axes"], None], size: tuple[float, float]) -> str:
    """An SVG data URI: as an image, nothing in it can run. `size` is in inches."""
    return plot_panels([(draw, size[1])], size[0])


def plot_panels(
    panels: Sequence[tuple[Callable[["Axes"], None], float]],
    width: float,
    margin: float = 0,
    finish: Callable[[Sequence["Axes"]], None] = lambda axes: None,
) -> str:
    """One above the other, on one x axis. Each has its height, and `margin` adds to their sum."""
    import matplotlib
    from matplotlib.figure import Figure

    style = {"svg.hashsalt": "recgym", "svg.fonttype": "none", "text.parse_math": False}
    heights = [height for _, height in panels]
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=(width, sum(heights) + margin), layout="constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
        for (draw, _), axes in zip(panels, column[:, 0], strict=True):
            draw(axes)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
        finish(list(column[:, 0]))
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {value[name]:.2g}" for name in value if value[name])
    if isinstance(value, list):
        return ", ".join(f"{number:.2g}" for number in value)
    return "(a table)" if value is None else f"{value:.4g}"
