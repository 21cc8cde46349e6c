"""The project isn't published, so a hint names the packages of an extra, and not the extra."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from streameval.decode.messages import framing
from streameval.errors import UsageError
from streameval.kafka.security.tokens import msk_tokens

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def is_of_extra(hint, extra):
    packages = re.findall("'([^']+)'", hint.partition("pip install")[2])
    return packages and set(packages) <= set(PROJECT["optional-dependencies"][extra])


@pytest.mark.parametrize("extra", ["avro", "protobuf"])
def test_for_a_format(monkeypatch, extra):
    monkeypatch.setattr(framing, "find_spec", lambda _: None)
    assert is_of_extra(framing.lacking_extra(extra), extra)


def test_for_amazons_iam(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(UsageError) as raised:
        msk_tokens({})
    assert is_of_extra(str(raised.value), "msk")
