"""`streameval rules`: prints Prometheus alert rules, after checking the flags that go into them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import click

from streameval.cli.help import CommandWithHelp
from streameval.cli.options import SERVICE_GROUPS, takes_config
from streameval.config.config import Config
from streameval.config.option import seconds_of
from streameval.config.service import checked_url
from streameval.config.targets import make_targets
from streameval.errors import UsageError, quote
from streameval.export.rules.document import rule_file, rule_groups
from streameval.export.rules.promql import DEFAULT_JOB, RuleScope

_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_RESERVED_LABELS = (
    *("alertname", "severity", "namespace", "job", "model", "champion"),
    *("class", "target", "topic", "setting", "code"),
)
#: This finds look-arounds and back-references, which Python has and Prometheus lacks.
_BEYOND_RE2 = re.compile(r"(?<!\\)(?:\\\\)*(?:\(\?<?[=!]|\\[1-9])")


@click.command(
    cls=CommandWithHelp,
    common="--min-accuracy --min-recall --min-precision --window --job "
    "--label --page-url --runbook-url --format --config",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["rules", "prometheusrule"], case_sensitive=False),
    default="rules",
    help="A rule file, or a resource for the Prometheus Operator. Default: rules.",
)
@click.option(
    "--job",
    metavar="REGEX",
    default=DEFAULT_JOB,
    help=f"The scrape jobs to watch. Default: {DEFAULT_JOB}",
)
@click.option("--runbook-url", metavar="URL", help="Where your copy of docs/alerts.md is.")
@click.option(
    "--name",
    default="streameval",
    metavar="NAME",
    help="Of the groups and of the resource. Default: streameval.",
)
@click.option(
    "--label", "labels", metavar="KEY=VALUE...", multiple=True, help="A label for every alert."
)
@takes_config(*SERVICE_GROUPS, "targets")
def rules(
    config: Config,
    form: str,
    job: str,
    runbook_url: str | None,
    name: str,
    labels: Sequence[str],
) -> None:
    """Print Prometheus alert rules.

    It takes every flag of run. Give both the same, so that alerts and the page agree.

    \b
    streameval rules > streameval.rules.yml
    streameval rules --min-accuracy 0.9 --label team=payments
    """
    gap = config.service.max_label_gap
    label_gap = None if gap is None else seconds_of("max_label_gap", gap)
    checkpoint_interval = config.service.checkpoint_seconds()
    scope = RuleScope(_checked_job(job), checked_url("--page-url", config.service.page_url))
    groups = rule_groups(scope, make_targets(config), checkpoint_interval, label_gap)
    runbook_url = checked_url("--runbook-url", runbook_url)
    as_resource = form == "prometheusrule"
    text = rule_file(groups, _checked_name(name), _checked_labels(labels), runbook_url, as_resource)
    # It is written as bytes, since Prometheus reads UTF-8, whatever the terminal's encoding.
    click.echo(text.encode(), nl=False)


def _checked_name(name: str) -> str:
    """Accept only what Kubernetes takes as the name of a resource."""
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,200}[a-z0-9])?", name):
        raise UsageError(f"--name {quote(name)}: use small letters, digits, '-' and '.'")
    return name


def _checked_labels(texts: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in texts:
        key, _, value = text.partition("=")
        if not (_LABEL_NAME.fullmatch(key) and value and value.isprintable()):
            raise UsageError(f"--label {quote(text)}: write it like team=payments")
        if key in _RESERVED_LABELS or key in labels:
            raise UsageError(f"--label {quote(text)}: the alerts have {key} already; take another")
        labels[key] = value
    return labels


def _checked_job(job: str) -> str:
    with suppress(re.error, OverflowError):
        re.compile(job)
        if job and job.isprintable() and not _BEYOND_RE2.search(job):
            return job
    raise UsageError(f"--job {quote(job)}: use an RE2 regular expression, such as 'streameval.*'")
