"""Render self-contained HTML pages."""

import base64
import io

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from veinkit.methods.inspection import encode_data_url


def render_html(template_path: str, **variables: object) -> str:
    """Render a Jinja template with HTML escaping.

    Args:
        template_path: Relative to the `veinkit` package.
        **variables: The template's variables. The filter `data_url` embeds a Matplotlib figure or a
            Pillow image.

    Returns:
        The HTML text.
    """
    loader = jinja2.PackageLoader("veinkit", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["data_url"] = _encode_graphic
    return environment.get_template(template_path).render(variables)


def _encode_graphic(graphic: Figure | Image.Image) -> str:
    if not isinstance(graphic, Figure):
        return encode_data_url(graphic)
    buffer = io.BytesIO()
    graphic.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
