"""What a program can rely on, as lines of text: each name that is offered, and that the docs show.

A line of a release may go only where users gain by that. It is then listed in `breaks.py`.
"""

import dataclasses
import inspect
import re

import click

import streameval
from streameval.caveat import CODES
from streameval.cli.main import commands
from streameval.config.config import SETTINGS
from streameval.config.sources import BY_MODEL
from streameval.errors import REASONS
from streameval.export.catalogue import CATALOGUE, PREFIX
from tests.services.program import call

ROUTES = ("/", "/metrics", "/api/v1/report", "/healthz", "/readyz")
_FOR_DEVELOPERS = ("adding-a-metric.md", "architecture.md", "development.md")


def python():
    evaluator = streameval.Evaluator()
    evaluator.update("a", "a")
    report = evaluator.report()
    yield from (f"python {name}" for name in streameval.__all__)
    kinds = {
        "Evaluator": streameval.Evaluator,
        "Alarm": streameval.Alarm,
        "Caveat": streameval.Caveat,
        "Comparison": streameval.Comparison,
        "Report": streameval.Report,
        "Report.macro": type(report.macro),
        "Report.per_class": type(report.per_class["a"]),
    }
    for owner, kind in kinds.items():
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        yield from (f"python {owner}.{field.name}" for field in fields)
        members = {
            name: member for base in kind.__mro__[-2::-1] for name, member in vars(base).items()
        }
        for name, member in members.items():
            if not name.startswith("_") or (name in ("__init__", "__add__") and not fields):
                yield f"python {owner}.{name}"
                yield from _parameters(f"python {owner}.{name}", member)


def _parameters(where, member):
    """The line of those that are required changes when one is added, which would be a break."""
    if not inspect.isfunction(member):
        return
    parameters = list(inspect.signature(member).parameters.values())[1:]
    yield f"{where} requires ({', '.join(p.name for p in parameters if p.default is p.empty)})"
    for place, each in enumerate(parameters):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{where} takes {each.name}{default}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{where} takes {each.name} in place {place}"


def command_line():
    for name, command in {"streameval": commands, **commands.commands}.items():
        yield f"command {name}"
        for option in command.params:
            for flag in (*option.opts, *option.secondary_opts):
                yield f"command {name} {flag}"
                yield from (f"command {name} {flag} {choice}" for choice in _choices(option))
    yield from (f"config {name}" for name in (*SETTINGS, "models", "topics"))
    yield from (f"config models.NAME.{name}" for name in BY_MODEL)


def _choices(option):
    if isinstance(option.type, click.Choice):
        return option.type.choices
    return option.metavar.split("|") if "|" in (option.metavar or "") else ()


def metrics():
    for name, metric in CATALOGUE.items():
        yield f"metric {PREFIX}{name} {metric.kind} ({', '.join(sorted(metric.labels))})"
    rules = call("rules", "--min-accuracy", 0.9, "--min-recall", 0.9).stdout
    yield from (f"alert {name}" for name in re.findall(r"alert: (\w+)", rules))


def routes(program):
    return (f"route {path}" for path in ROUTES if program.listening().status(path) != 404)


def csv_columns():
    table = call("evaluate", "-", "--format", "csv", input="y_true,y_pred\na,a\n").stdout
    return (f"csv column {name}" for name in table.splitlines()[0].split(","))


def codes():
    return (*(f"warning {code}" for code in CODES), *(f"reject {reason}" for reason in REASONS))


def offered(program):
    """The JSON keys are not here: the release's reports pin those, with their values."""
    return {*python(), *command_line(), *metrics(), *routes(program), *csv_columns(), *codes()}


def user_docs(root):
    pages = (page for page in (root / "docs").glob("*.md") if page.name not in _FOR_DEVELOPERS)
    return "\n".join(page.read_text() for page in (root / "README.md", *pages))


def is_shown(line, docs):
    """Whether the docs have the name that a line is about.

    They give some names by a rule: a setting is spelled like its flag, a report's number like its
    gauge, a bound like its rate, and a segment's gauge like the whole model's.
    """
    kind, subject, *rest = line.split()
    if kind == "command":
        name = line.split()[-1]
    elif rest[:1] == ["takes"]:
        name = rest[1].partition("=")[0]
    else:
        name = subject.rpartition(".")[2]
    if kind == "csv" or name in ("__init__", "__add__"):
        return True
    name = re.sub(f"^{PREFIX}(segment_)?|_(lower|upper)_bound$", "", name)
    pattern = name.replace("_", "[_-]") if kind == "config" else re.escape(name)
    return bool(re.search(rf"(?<!\w)({PREFIX})?{pattern}(?![\w-])", docs))
