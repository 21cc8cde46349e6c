"""The entry point loads only what the command in hand needs."""

import subprocess
import sys

import pytest

import streameval
from tests.services.program import call

_LISTING = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from streameval.cli.main import main
main()
"""
_OF_OTHER_COMMANDS = {"asyncio", "confluent_kafka", "javaproperties", "yaml", "streameval.api"}


def modules_of(*arguments):
    command = [sys.executable, "-c", _LISTING, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


def test_numpy_is_not_loaded_before_a_command_is_chosen():
    assert "numpy" not in modules_of("--version")


@pytest.mark.parametrize(
    ("name", "content", "unused"),
    [
        ("a.csv", "ts,true,pred\n2026-01-01T10:00:00Z,a,a\n", {"pandas", "python_calamine"}),
        ("a.jsonl", '{"true": "a", "pred": "a"}\n', {"pyarrow"}),
    ],
    ids=["CSV", "JSON"],
)
def test_a_file_needs_only_the_libraries_of_its_format(save, name, content, unused):
    loaded = modules_of("evaluate", save(content, name))
    assert "streameval.cli.evaluate" in loaded
    assert not loaded & (unused | _OF_OTHER_COMMANDS)


@pytest.mark.parametrize("name", ["evalute", "options"])
def test_a_word_that_is_no_command(name):
    done = call(name)
    assert done.returncode == 2
    assert f"No such command '{name}'" in done.stderr


def test_the_package_lists_its_public_names_and_has_no_others():
    assert set(streameval.__all__) <= set(dir(streameval))
    assert not hasattr(streameval, "Engine")
