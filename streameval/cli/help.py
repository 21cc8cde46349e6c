"""The two helps of a command, `-h` for its common flags and `--help` for all."""

import re
from typing import Any, Literal, get_args, get_origin

import click

from streameval.config.option import WITHOUT_FLAG, flag, key_of
from streameval.config.sources import DECLARED
from streameval.errors import UsageError

#: The heading of each group of settings, in the order of the help and of the docs.
_HEADINGS = {
    "kafka": "Kafka",
    "stretch": "A time range",
    "files": "Files and quality gates",
    "fields": "Fields of the events",
    "classes": "Classes",
    "scores": "Scores",
    "join": "Labels that come later",
    "windows": "Windows",
    "breakdowns": "Segments and comparisons",
    "drift": "Drift alarms",
    "targets": "Targets and alerts",
    "limits": "Limits",
    "series": "Prometheus series",
    **dict.fromkeys(("http", "service", "reading"), "Running"),
    "log": "General",
}
_OWN, _KEYS = "This command", "Keys without a flag, for --config"
_CONVENTIONS = (
    "Where a value ends in ..., repeat the flag for more. Each setting is also a key of the config "
    "file, and a variable such as STREAMEVAL_LOG_LEVEL."
)


class CommandWithHelp(click.Command):
    """A command whose `-h` shows only the flags in `common`, each with its first sentence.

    `keys` names a group of settings that this command reads, but has no flags for.
    """

    def __init__(self, *arguments: Any, common: str, keys: str = "", **more: Any) -> None:
        super().__init__(*arguments, **more)
        self.common = common.split()
        grouped = (name for name, field in DECLARED.items() if field.metadata["group"] == keys)
        self.keys = list(dict.fromkeys((*WITHOUT_FLAG, *grouped)))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["is_brief"] = "--help" not in args
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if (name := error.option_name[2:].replace("-", "_")) not in self.keys:
                raise
            raise UsageError(
                f"{error.option_name} is not a flag of {self.name}, but a key of the config file; "
                f"set it there, or write --config {_as_key(name).removesuffix('...')}"
            ) from None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rows = {
            max(each.opts, key=len): row for each in options if (row := each.get_help_record(ctx))
        }
        if ctx.meta.get("is_brief"):
            sections = {"Options": [_brief(*rows[name]) for name in self.common]}
            ending = "These are the common flags. --help has the rest."
        else:
            sections = {heading: [] for heading in (_OWN, *_HEADINGS.values(), _KEYS)}
            for name in dict.fromkeys((*self.common, *rows)):
                sections[_HEADINGS.get(_group(name), _OWN)].append(rows[name])
            if sections[_HEADINGS["classes"]]:  # Only a command that reads events has use for them.
                sections[_KEYS] = [(_as_key(name), describe(name)[1]) for name in self.keys]
            ending = _CONVENTIONS
        for heading, section in sections.items():
            if section:
                with formatter.section(heading):
                    formatter.write_dl(section)
        formatter.write_paragraph()
        formatter.write_text(ending)


def _brief(usage: str, text: str) -> tuple[str, str]:
    """Leave out a switch's --no- form, and all sentences but the first and the default."""
    first, *rest = re.split(r"(?<=\.) ", text)
    kept = [first, *(sentence for sentence in rest if sentence.startswith("Default"))]
    return usage.partition(" / ")[0], " ".join(kept)


def _group(spelling: str) -> str:
    """Return the group of a flag's setting, or "" for a flag that one command declares."""
    name = spelling[2:].replace("-", "_")
    if name in ("config", "help"):
        return "log"
    return DECLARED[name].metadata["group"] if name in DECLARED else ""


def describe(name: str) -> tuple[str, str]:
    """Return a setting's placeholder, which ends in `...` for a list, and its help."""
    field: Any = DECLARED[name]
    default, text = field.default_factory(), field.metadata["help"]
    if default and default is not True:
        text += f" Default: {','.join(default) if isinstance(default, tuple) else default}."
    choices = get_args(field.type) if get_origin(field.type) is Literal else ()
    dots = "..." if get_origin(field.type) in (tuple, dict) else ""
    return "|".join(choices) or field.metadata["metavar"] + dots, text


def _as_key(name: str) -> str:
    return f"{key_of(name)}={describe(name)[0] or 'true'}"


def _as_flag(name: str) -> str:
    return f"{'-X, ' if name == 'kafka' else ''}{flag(name)} {describe(name)[0]}".strip()


def reference() -> str:
    """Write every setting for the docs, in a Markdown table for each heading."""
    tables = {heading: f"{heading} | Meaning\n---|---" for heading in _HEADINGS.values()}
    for name, field in DECLARED.items():
        usage = (_as_key(name) if name in WITHOUT_FLAG else _as_flag(name)).replace("|", "\\|")
        text = describe(name)[1].replace("__other__", "`__other__`")
        tables[_HEADINGS[field.metadata["group"]]] += f"\n`{usage}` | {text}"
    return "\n\n".join(tables.values())
