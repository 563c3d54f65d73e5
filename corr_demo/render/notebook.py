"""Displays a result in a notebook."""

import base64
import html

from corr_demo.render.layout import lay_out, lay_out_pair
from corr_demo.render.views import fullest_view
from corr_demo.results import Comparison, Explanation


def notebook_html(result: Explanation | Comparison) -> str | None:
    """Return the result's figure as an image tag, or None for the linear baseline, which has no figure.

    Every notebook viewer shows a plain image, even in a notebook that it does not trust.
    """
    if result.method == "linear":
        return None
    from corr_demo.render.figure import figure_bytes  # matplotlib would slow every start

    layout = lay_out_pair(result) if isinstance(result, Comparison) else lay_out(result, fullest_view(result.method))
    jpeg = base64.b64encode(figure_bytes(layout, "jpg", dpi=120)).decode()
    return f'<img src="data:image/jpeg;base64,{jpeg}" alt="{html.escape(layout.sentence)}" style="max-width: 100%">'
