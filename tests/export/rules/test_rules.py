"""Every rule, run by promtool."""

import re

import pytest
import yaml

from tests.export.rules import (
    drift_cases,
    flow_cases,
    incident_cases,
    release_cases,
    service_cases,
    target_cases,
)
from tests.export.rules.case import TARGETS, printed
from tests.golden import ROOT

CASES = drift_cases.CASES + target_cases.CASES + service_cases.CASES + flow_cases.CASES
CASES += release_cases.CASES + incident_cases.CASES


def every_rule():
    groups = yaml.safe_load(printed(*TARGETS))["groups"]
    return [rule for group in groups for rule in group["rules"]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name}: {case.about}")
def test_case(case, promtool, tmp_path):
    case.run(promtool, tmp_path)


@pytest.mark.parametrize("firing", [True, False])
def test_each_rule_has_a_case(firing):
    covered = {(case.name, case.severity) for case in CASES if bool(case.alerts) == firing}
    assert covered == {(rule["alert"], rule["labels"]["severity"]) for rule in every_rule()}


def test_each_rule_has_a_row_and_a_runbook_section():
    page = (ROOT / "docs/alerts.md").read_text()
    sections = {f"docs/alerts.md#{name.lower()}" for name in re.findall(r"^### (.*)", page, re.M)}
    assert sections == {rule["annotations"]["runbook"] for rule in every_rule()}
    rows = re.findall(r"^\| \[(\w+)\]\(#\w+\) \| (\w+) \|", page, re.M)
    assert rows == [(rule["alert"], rule["labels"]["severity"]) for rule in every_rule()]


def test_promtool_finds_no_lint(promtool, tmp_path):
    (tmp_path / "rules.yml").write_text(printed(*TARGETS))
    promtool("check", "rules", "--lint-fatal", tmp_path / "rules.yml")
