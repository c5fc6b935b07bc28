"""Charts as pictures inside the page."""

import base64
import io
from collections.abc import Callable, Sequence

import matplotlib
from matplotlib.axes import Axes as Axes
from matplotlib.figure import Figure

Panel = Callable[[Axes], object]

# From the Okabe-Ito palette, which readers with colour blindness can tell apart.
BLUE, RED, ORANGE, GREEN, PURPLE, GREY = "#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7", "#999999"
_STYLE = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def picture(
    panels: Sequence[Panel], *, across: int = 4, size: tuple[float, float] = (2.9, 2.3), letters: int = 8
) -> str:
    """The panels side by side, as a data URL. `letters` is their height in points."""
    across = min(across, len(panels))
    down, content = -(-len(panels) // across), io.BytesIO()
    with matplotlib.rc_context(_STYLE | {"font.size": letters}):  # type: ignore[arg-type]
        figure = Figure((size[0] * across, size[1] * down), dpi=100, layout="constrained")
        for number, panel in enumerate(panels, 1):
            panel(figure.add_subplot(down, across, number))
        figure.savefig(content, format="png", metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
