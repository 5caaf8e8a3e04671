"""HTML in which every plain string is escaped, so that a user's text cannot be anything else."""

import base64
import html
from collections.abc import Iterable, Sequence


class Html(str):
    """Text that is markup already."""


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    inside = "".join(c if isinstance(c, Html) else html.escape(c) for c in children)
    pairs = "".join(f' {k.rstrip("_")}="{html.escape(v)}"' for k, v in attributes.items())
    return Html(f"<{name}{pairs}>" + ("" if name in ("img", "meta") else f"{inside}</{name}>\n"))


def picture(svg: str, description: str) -> Html:
    """As an image, a figure can be saved or dragged onto a slide."""
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    return tag("figure", tag("img", src=source, alt=description))


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], numbers: range) -> Html:
    def line(cell: str, texts: Sequence[str]) -> Html:
        kinds = ["number" if column in numbers else "text" for column in range(len(texts))]
        return tag("tr", *(tag(cell, text, class_=kind) for text, kind in zip(texts, kinds)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", heads)), body), class_="scroll")


def definitions(entries: Iterable[tuple[str, str]]) -> Html:
    return tag("dl", *(Html(tag("dt", term) + tag("dd", text)) for term, text in entries if text))
