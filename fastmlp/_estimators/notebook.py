"""A fitted model as a notebook shows it: why it stopped, its columns and its settings."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from fastmlp._model.mixture import Mixture

STOPS = {
    "n_iter_no_change": "it had stopped improving",
    "max_iter": "it had run its full number of epochs",
    "max_fun": "it had used all its evaluations",
    "max_time": "its time was up",
    "callback": "the callback asked it to",
    "interrupted": "it was interrupted",
    "converged": "it had converged",
    "line_search": "the line search found no lower point",
}
# Colours are the page's own, so that it suits a dark theme too.
STYLE = """<style>
.fastmlp { border: 1px solid #8886; border-radius: 6px; padding: 0.6em 1em; max-width: 52em; }
.fastmlp p { margin: 0.3em 0; }
.fastmlp summary { cursor: pointer; font-weight: bold; margin-top: 0.5em; display: list-item; }
.fastmlp details > div { max-height: 24em; overflow: auto; }
.fastmlp table { border-collapse: collapse; margin: 0.3em 0; }
.fastmlp table :is(th, td) { text-align: left; padding: 0.15em 1.5em 0.15em 0.3em; border-bottom: 1px solid #8883; }
</style>"""
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 100


def as_html(model: Any, members: list[Any], mixture: Mixture) -> str:
    settings, first = model.get_params(deep=False), members[0]
    if first is model:
        lines, sections = [_layers(model), _stop(model)], []
        resolved = model.resolved_params_
    else:
        score = "" if mixture.oob_score is None else f" Their score on held-out rows is {mixture.oob_score:.4g}."
        lines, resolved = [f"The weighted mean of {len(members)} networks.{score}"], {}
        rows = [(f"{w:.3g}", _layers(each), _stop(each)) for w, each in zip(mixture.weights, members, strict=True)]
        sections = [_section("Members", _table(("weight", "network", "training"), rows), is_open=False)]
    rows = [
        (name, _brief.repr(value), _brief.repr(resolved[name]) if isinstance(value, str) and name in resolved else "")
        for name, value in settings.items()
    ]
    sections += [
        _section(f"Columns ({model.n_features_in_:,})", model.columns_._repr_html_(), is_open=True),
        _section("Settings", _table(("parameter", "value", "became"), rows), is_open=False),
    ]
    text = "".join(f"<p>{escape(line)}</p>" for line in lines)
    title = f"<p><strong>{escape(type(model).__name__)}</strong></p>"
    return f'{STYLE}<div class="fastmlp tex2jax_ignore mathjax_ignore">{title}{text}{"".join(sections)}</div>'


def _layers(model: Any) -> str:
    architecture = model._current().model.architecture
    sizes = " → ".join(f"{size:,}" for size in architecture.sizes)
    return f"Layers of {sizes}, with {architecture.n_parameters:,} weights."


def _stop(model: Any) -> str:
    reason, count, scores = model.stop_reason_, model.n_iter_, model.validation_scores_
    text = f"It stopped after {count:,} epoch{'s' * (count != 1)}, because {STOPS.get(reason, 'of')} ({reason})."
    if scores is None or math.isnan(scores[best := model.best_iteration_]):
        return text
    return f"{text} It kept epoch {best + 1:,}, with a validation score of {scores[best]:.4g}."


def _section(title: str, body: str, is_open: bool) -> str:
    return f"<details{' open' * is_open}><summary>{title}</summary><div>{body}</div></details>"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line('th', heads)}{''.join(line('td', cells) for cells in rows)}</table>"
