"""Records the real service's scrapes, and has promtool run the rules on them."""

import json
import re

from tests.export.rules.case import printed

#: A sample every two minutes is the least that the rules need.
_STEP = 2


class Recording:
    """Each scrape lasts for `minutes`, and promtool's clock starts at the time `start`.

    Between two scrapes, the counters of predictions rise evenly, and all else stays as it is.
    """

    def __init__(self, start, minutes, *flags):
        self._start, self._minutes, self._rules = start, minutes, printed(*flags)
        self._names = set(re.findall(r"streameval_\w+", self._rules))
        self._scrapes, self._queries, self._alerts = [], [], []

    def add(self, rig, now):
        """Scrape the service, and return the number of that scrape."""
        values = {'up{job="streameval",instance="a"}': 1}
        for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", rig.text(now), re.M):
            if name in self._names and "checkpoint" not in name:
                shift = self._start if name.endswith("timestamp_seconds") else 0
                values[f'{name}{{job="streameval",instance="a",{labels}}}'] = float(value) - shift
        self._scrapes.append(values)
        return len(self._scrapes) - 1

    def expect(self, first, last, *alerts, among=".*"):
        """From the scrape `first` through `last`, only these (alert, severity) ever fire."""
        span = (last + 1 - first) * self._minutes - _STEP
        names = f'alertname=~"{among}",alertname!="StreamevalIncident"'  # which follows the others
        firing = f'ALERTS{{alertstate="firing",{names}}}[{span}m]'
        labels = (f'{{alertname="{name}",severity="{severity}"}}' for name, severity in alerts)
        self._queries.append(
            {
                "expr": f"group by (alertname, severity) (count_over_time({firing}))",
                "eval_time": self._end_of(last),
                "exp_samples": [{"labels": each, "value": 1} for each in labels],
            }
        )

    def expect_text(self, scrape, name, severity, summary, **labels):
        alert = {
            "exp_labels": {"job": "streameval", "severity": severity, **labels},
            "exp_annotations": {"summary": summary, "runbook": f"docs/alerts.md#{name.lower()}"},
        }
        check = {"eval_time": self._end_of(scrape), "alertname": name, "exp_alerts": [alert]}
        self._alerts.append(check)

    def run(self, promtool, directory):
        names = dict.fromkeys(name for scrape in self._scrapes for name in scrape)
        test = {
            "interval": f"{_STEP}m",
            "input_series": [{"series": name, "values": self._values(name)} for name in names],
            "promql_expr_test": self._queries,
            "alert_rule_test": self._alerts,
        }
        case = {"rule_files": ["rules.yml"], "evaluation_interval": "5m", "tests": [test]}
        (directory / "rules.yml").write_text(self._rules)
        (directory / "test.yml").write_text(json.dumps(case))
        promtool("test", "rules", directory / "test.yml")

    def _end_of(self, scrape):
        return f"{(scrape + 1) * self._minutes - _STEP}m"

    def _values(self, name):
        values, size, texts = [each.get(name) for each in self._scrapes], self._minutes // _STEP, []
        for value, following in zip(values, [*values[1:], None], strict=True):
            if value is None or value != value:
                texts += ["stale" if value is None else "NaN"] * size
            else:
                last = following if following and "predictions_total" in name else value
                first = value if value <= last else 0  # A restart has reset the counter.
                texts.append(f"{first:f}+{(last - first) / size:f}x{size - 1}")
        return " ".join(texts)
