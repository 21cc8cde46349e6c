"""The page as one HTML document, with its styles, script and (for a file) data inside."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import msgspec

from streameval.engine.snapshot import Snapshot
from streameval.export import terms
from streameval.export.page.saved import saved_data
from streameval.export.page.scriptless import summary
from streameval.metrics.family import Metric

_ASSETS = files("streameval.export.page").joinpath("assets")
_APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"
_STYLES = ("theme", "layout", "tables", "chart", "print")
#: These scripts share one scope, so each may use the earlier ones. `assets/sections` comes next.
_BASICS = ("dom", "format", "state", "parts", "axes", "chart", "health", "header", "feed")


def standalone(
    snapshot: Snapshot, sources: Sequence[str], latest_rejects: Sequence[Mapping[str, object]]
) -> bytes:
    """Write a file with every model and window, which makes no request."""
    data = saved_data(snapshot, sources, latest_rejects)
    # Without a "<", no text can end the element that holds the data.
    text = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    return _document(text, policy(connect="'none'"), summary(data))


def live() -> bytes:
    """Write the page that asks the service for its data."""
    advice = "This page needs JavaScript. The same numbers are at api/v1/report, as JSON."
    return _document("null", policy(), f"<noscript>{advice}</noscript>")


def policy(connect: str = "'self'") -> str:
    """Write a Content-Security-Policy that lets only the page's own script and styles apply."""
    return (
        f"default-src 'none'; script-src {_hash(_script())}; style-src {_hash(_style())}; "
        f"connect-src {connect}; img-src data:; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    )


def _document(data: str, security_policy: str, content: str) -> bytes:
    """Fill in the page's template. The `content` is shown until the script replaces it."""
    parts = {"style": _style(), "script": _script(), "data": data, "content": content}
    return _asset("page.html").format(policy=security_policy, **parts).encode()


@cache
def _style() -> str:
    return "\n".join(_asset(f"{name}.css") for name in _STYLES)


@cache
def _script() -> str:
    words = {
        "counts": [term._asdict() for term in terms.COUNTS],
        "rates": [term._asdict() for term in terms.RATES],
        "weighted": terms.WEIGHTED,
        "tones": terms.TONES,
        "verdictTones": terms.VERDICT_TONES,
        "headline": _described(terms.HEADLINE),
        "tagHeadline": _described(terms.TAG_HEADLINE),
        "tags": _described(terms.OF_TAGS),
        "scores": _described(terms.OF_SCORES),
        "costs": _described(terms.OF_COSTS),
    }
    sections = sorted(file.name for file in _ASSETS.joinpath("sections").iterdir())
    names = (
        *(f"{name}.js" for name in _BASICS),
        *(f"sections/{name}" for name in sections if name.endswith(".js")),
        "main.js",
    )
    return "\n".join([f"const TERMS = {msgspec.json.encode(words).decode()};", *map(_asset, names)])


def _described(metrics: Sequence[Metric]) -> list[dict[str, object]]:
    """Tell the script how to show these metrics. The page has typographic apostrophes."""
    return [
        {
            "id": metric.name,
            "title": metric.title.replace("'", _APOSTROPHE),
            "about": (metric.about or metric.help).replace("'", _APOSTROPHE),
            "unit": metric.unit,
            "better": metric.better,
            "isKey": metric.is_key,
            "thresholdId": terms.threshold_of(metric),
        }
        for metric in metrics
    ]


def _asset(name: str) -> str:
    return _ASSETS.joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
