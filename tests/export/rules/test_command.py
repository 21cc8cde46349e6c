"""streameval rules"""

import re

import pytest
import yaml

from streameval.errors import UsageError
from tests.export.rules.case import TARGETS, printed
from tests.golden import assert_current
from tests.services.program import call


def test_the_committed_defaults_are_current():
    assert_current("deploy/prometheus/rules.yml", printed())
    assert_current("deploy/kubernetes/prometheusrule.yaml", printed("--format", "prometheusrule"))


def test_a_prometheusrule_holds_the_same_rules():
    resource = yaml.safe_load(printed(*TARGETS, "--format", "prometheusrule"))
    assert resource["kind"] == "PrometheusRule"
    assert resource["spec"] == yaml.safe_load(printed(*TARGETS))


def test_a_name_is_that_of_the_groups_and_the_resource():
    resource = yaml.safe_load(printed("--name", "risk", "--format", "prometheusrule"))
    assert resource["metadata"]["name"] == "risk"
    assert [each["name"] for each in resource["spec"]["groups"]] == [
        "risk-quality",
        "risk-pipeline",
    ]


def test_no_target_is_assumed():
    assert not re.search(r"alert: \w+BelowTarget", printed())


def test_runbook_links_hold_no_template():
    text = printed("--runbook-url", "https://wiki.example.com/{{x}}?page=1")
    annotations = yaml.safe_load(text)["groups"][0]["rules"][0]["annotations"]
    link = "https://wiki.example.com/%7B%7Bx%7D%7D?page=1#streamevaldriftdetected"
    assert (annotations["runbook_url"], annotations.get("runbook")) == (link, None)


@pytest.mark.parametrize(
    ("flags", "config", "message"),
    [
        ("--min-accuracy 90", "", "--min-accuracy is 90; use a share .* such as 0.9"),
        ("--min-recall 0", "", "--min-recall is 0; use a share"),
        ("--min-recall nan", "", "--min-recall is nan; use a share"),
        ("", "models.m.min_accuracy = -1", "min_accuracy of model 'm' is -1"),
        ("", "models.m.min_recall = {a = 2}", "min_recall of model 'm' for 'a' is 2"),
        ("--classes a,b", "models.m.min_recall = {c = 0.5}", "'c', which is not one of its"),
        ("", "models.m.min_recall = {1 = 0.5, true = 0.6}", "the class '1' twice"),
        ("--alert-window 2h", "", "--alert-window must be one of the windows: 5m, 1h, 1d, all"),
        ("--alert-window settled", 'topic = "t"', "settled needs a join; add --labels-topic"),
        ("--alert-window settled --tallies-topic t", "", "settled needs a join"),
        ("--max-label-gap 0s", "", "--max-label-gap: '0s' is out of range"),
        ("--alert-window soon", "", "--alert-window must be one of the windows"),
        ("--checkpoint-interval x", "", "--checkpoint-interval: 'x' is not a duration"),
        ("--job *eval", "", "--job .* regular expression"),
        ("--job (?!a).*", "", "--job .* regular expression"),
        ("--job=", "", "--job .* regular expression"),
        ("--name Risk", "", "--name .* small letters"),
        ("--label team", "", "--label .* team=payments"),
        ("--label severity=low", "", "the alerts have severity already"),
        ("--runbook-url wiki", "", "--runbook-url takes"),
    ],
)
def test_errors_name_the_fix(flags, config, message, tmp_path):
    (tmp_path / "config.toml").write_text(config)
    with pytest.raises(UsageError, match=message):
        printed(*flags.split(), "--config", tmp_path / "config.toml")


def test_bad_usage_prints_no_rules():
    done = call("rules", env={"STREAMEVAL_MIN_ACCURACY": "90"})
    assert (done.returncode, done.stdout) == (2, "")
    assert "such as 0.9" in done.stderr
