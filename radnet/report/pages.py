"""Filling a template."""

import base64
import io
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
import pandas as pd
from PIL import Image

from radnet.files import csv_text, file_stem
from radnet.report import text
from radnet.report.names import feature_name, word

# Okabe and Ito's colours, which stay distinct in the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_url(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "jpeg", quality=90, subsampling=0)
    return data_url(buffer.getvalue(), "jpeg")


def csv_url(table: pd.DataFrame) -> str:
    """A table to download from the page itself. By the byte-order mark Excel knows it for UTF-8."""
    content = csv_text(table).encode("utf-8-sig")
    return f"data:text/csv;base64,{base64.b64encode(content).decode()}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("radnet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "readable": text.readable,
        "feature_name": feature_name,
        "word": word,
        "number": text.number,
        "measurement": text.measurement,
        "percent": text.percent,
        "csv_url": csv_url,
        "file_link": lambda name: quote(file_stem(name)),
        "page_link": lambda case_id: f"{quote(file_stem(case_id))}.html",
    }
    environment.globals |= {
        "SYNTHETIC": text.SYNTHETIC,
        "COLOURS": COLOURS,
    }
    return environment
