"""Turns the declared settings into a command's click options, and its flags into a `Config`."""

import functools
import logging
import os
import shlex
from collections.abc import Callable
from typing import Any, get_origin

import click
from click.core import ParameterSource

from streameval.cli.help import describe
from streameval.config.config import Config
from streameval.config.option import EVENT_GROUPS, WITHOUT_FLAG, flag
from streameval.config.sources import DECLARED, load, split_config_flags
from streameval.decode.suggest import Flags
from streameval.runtime.logs import set_level

Command = Callable[..., None]
#: Under this key, click's `Context.meta` has the flags that were given, and the config file's path.
_GIVEN = "streameval.given"
#: These settings say how a file is written.
FILE_FORMAT = ("encoding", "delimiter", "header", "sheet", "date_order", "times")
#: `run`, `check` and `rules` all take these groups, so that one command line serves the three.
SERVICE_GROUPS = (
    *("kafka", *EVENT_GROUPS, "join", "windows", "drift"),
    *("series", "http", "service", "reading"),
)


def takes_config(*groups: str) -> Callable[[Command], Command]:
    """Give a command the flags of these groups, and call it with `Config` in their place.

    A setting's name may stand in for a group, and adds only that flag.
    """
    names = [name for name in _in_groups(*groups, "log") if name not in WITHOUT_FLAG]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(configs: tuple[str, ...], **arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in names}
            given, path = split_config_flags(configs)
            given |= {name: value for name, value in values.items() if _is_given(name)}
            click.get_current_context().meta[_GIVEN] = given, path
            config = config_reader()()
            logging.basicConfig(
                format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S"
            )
            set_level(config.service.log_level)
            command(config, **arguments)

        text = "A TOML file of settings, or one of its keys. Repeat it for more keys."
        option = click.option(
            "--config", "configs", metavar="FILE|KEY=VALUE", help=text, multiple=True
        )
        decorated: Command = option(run)
        for name in reversed(names):
            decorated = _option(name)(decorated)
        return decorated

    return decorate


def config_reader(*without: str, **more: str | None) -> Callable[[], Config]:
    """Return a function that loads this command's settings anew, `without` flags or with `more`."""
    given, path = click.get_current_context().meta[_GIVEN]
    flags = given | more
    flags = {name: text for name, text in flags.items() if name not in without and text is not None}
    return functools.partial(load, flags, os.environ, path)


def flag_words(flags: Flags) -> list[str]:
    return [word for name, value in flags.items() if value for word in (flag(name), value)]


def command_line(more: Flags) -> str:
    """Return the command line with `more` flags. It hides no secrets, so the caller must check."""
    context = click.get_current_context()
    words = context.command_path.split()[1:]
    arguments_first = sorted(context.command.params, key=lambda p: isinstance(p, click.Option))
    for option in arguments_first:
        name = option.name or ""
        if _is_given(name) and name not in more:
            value = context.params[name]
            for item in value if isinstance(value, tuple) else [value]:
                if isinstance(item, bool):  # A switch is `opts`, and its --no- form is the other.
                    words.append((option.opts if item else option.secondary_opts)[0])
                else:
                    words += [option.opts[0], item] if isinstance(option, click.Option) else [item]
    return shlex.join(["streameval", *words, *flag_words(more)])


def given_flags(*groups: str) -> list[str]:
    """List the settings of these groups that are on the running command's line."""
    given, _ = click.get_current_context().meta[_GIVEN]
    return [name for name in _in_groups(*groups) if name in given]


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _in_groups(*groups: str) -> list[str]:
    return [
        name
        for group in groups
        for name, field in DECLARED.items()
        if group in (field.metadata["group"], name)
    ]


def _option(name: str) -> Callable[[Command], Command]:
    kind = DECLARED[name].type
    metavar, text = describe(name)
    if kind is bool:
        return click.option(f"{flag(name)}/--no-{flag(name)[2:]}", name, help=text)
    spellings = ["-X", flag(name)] if name == "kafka" else [flag(name)]
    repeatable = get_origin(kind) in (tuple, dict)
    return click.option(*spellings, name, metavar=metavar, help=text, multiple=repeatable)
