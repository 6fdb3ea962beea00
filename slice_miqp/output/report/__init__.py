"""One HTML page that holds a whole result and needs nothing else."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from slice_miqp.core.checks import check_fraction
from slice_miqp.core.graph import Graph
from slice_miqp.core.version import VERSION
from slice_miqp.gaussian.model import NO_PRECISION
from slice_miqp.output.report.data import page_data
from slice_miqp.output.style import THEMES, networks_of, printable
from slice_miqp.output.summary import finding_sentences, proof_sentences, trust_sentences

_SCRIPTS = (
    "elements", "selection", "surfaces", "painter", "picture", "panel", "tables", "search",
    "saving", "main",
)  # fmt: skip
# Where a note stands, by its kind. Any other tells what was done to the data.
_CAUTIONS = {
    "small_sample", "mostly_missing", "never_together", "rows_equal_columns", "row_cap",
    "degree_cap", "degree_lowered", "drifting", "centring_bias", "uneven_effects", "few_subjects",
    "resamples", "failed_resamples", "degenerate_resamples", "stopped_resamples", "case_dropping",
    NO_PRECISION,
}  # fmt: skip
_OF_THE_SEARCH = {"work_limit", "unproved", "shortlist"}


def render_report(
    graph: Graph,
    groups: Any = None,
    title: str | None = None,
    *,
    descriptions: Any = None,
    minimum: float | None = None,
) -> str:
    """Return the page: the findings, how far to trust them, the networks, tables and methods.

    The options are those of `plot_network`; the reader can change `minimum`.
    """
    light, dark = (
        "".join(f"--{name}: {colour};" for name, colour in THEMES[theme].items())
        for theme in ("light", "dark")
    )
    style = (
        f":root {{{light}}}\n@media screen and (prefers-color-scheme: dark) {{:root {{{dark}}}}}\n"
        + _asset("page.css")
    )
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    content = page_data(graph, groups, descriptions)
    data = json.dumps(content, separators=(",", ":"), allow_nan=False)
    lists = partial(_lists, networks_of(graph))
    paragraph, *references = filter(None, graph.describe().split("\n"))
    return Template(_asset("page.html")).substitute(
        title=_text(title or ("Networks over time" if graph.temporal else "Network report")),
        findings=lists(finding_sentences, ""),
        trust=lists(
            lambda x: [*trust_sentences(x), *(note for note in x.notes if note.kind in _CAUTIONS)],
            "Nothing here measures how sure the edges are. Resampling does: --stability 200.",
        ),
        notes=lists(
            lambda x: [note for note in x.notes if note.kind not in _CAUTIONS | _OF_THE_SEARCH],
            "No change to the data was recorded.",
        ),
        proof=lists(
            lambda x: [*proof_sentences(x), *(n for n in x.notes if n.kind in _OF_THE_SEARCH)],
            "This graph carries no proofs.",
        ),
        methods=f"<p>{_text(paragraph)}</p>{_items(references)}",
        settings="".join(
            f"<dt>{_text(name)}</dt><dd>{_text(_setting(value))}</dd>"
            for name, value in graph.settings.items()
        ),
        minimum=check_fraction("minimum", minimum) if minimum else 0,
        version=VERSION,
        data=data.replace("<", "\\u003c"),  # no name can close the script element
        style=style,
        style_hash=_digest(style),
        script=script,
        script_hash=_digest(script),
    )


def _lists(networks: Mapping[str, Graph], say: Callable[[Graph], list[str]], otherwise: str) -> str:
    """Return a list of sentences for each network that has any. A shared note stands once."""
    parts, noted = [], set[str]()
    for title, graph in networks.items():
        if sentences := [sentence for sentence in say(graph) if sentence not in noted]:
            parts.append(f"<h3>{title}</h3>" * bool(title) + _items(sentences))
        noted.update(graph.notes)
    return "".join(parts) or _items([otherwise])


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        parts = [f"({_setting(v)})" if isinstance(v, list | tuple) else _setting(v) for v in value]
        return ", ".join(parts) or "none"
    return f"{value:.6g}" if isinstance(value, float) else "none" if value is None else str(value)


def _text(value: Any) -> str:
    return escape(printable(value))


def _items(sentences: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{_text(sentence)}</li>" for sentence in sentences) + "</ul>"


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    """Name an inline script or style in the page's security policy, which allows nothing else."""
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"
