"""The shipped rollout queries, in a real Prometheus that scrapes the service's own gauges.

Neither tool runs. `argo` and `flagger` apply their rules, as their source and documentation have
them, to the conditions and limits in the shipped files and in docs/rollouts.md.
"""

import re
import shutil
import threading
from collections import Counter
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain, repeat

import pytest
import yaml

from streameval.export.gauges.prometheus import CONTENT_TYPE, Scraper
from streameval.releases.verdict import VERDICTS
from tests.conftest import require
from tests.fake_kafka import NOW
from tests.golden import ROOT
from tests.rig import Rig
from tests.services.prometheus import Prometheus
from tests.services.waiting import wait_for

pytestmark = pytest.mark.services

PAGE = (ROOT / "docs/rollouts.md").read_text()
(PLAIN,) = re.findall(r"```promql\n(.*?)```", PAGE, re.S)
ROLLOUT, CANARY = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", PAGE, re.S))
ARGO, FLAGGER = (
    yaml.safe_load((ROOT / f"deploy/rollouts/{tool}.yaml").read_text())
    for tool in ("argo", "flagger")
)
(METRIC,), (CHECK,) = ARGO["spec"]["metrics"], CANARY["metrics"]
#: The recalls of the common class and of the rare one.
STABLE, BETTER, WORSE, MIXED = (0.7, 0.7), (0.98, 0.98), (0.4, 0.7), (1, 0.1)


def events(name, recalls):
    """For each version in `recalls`: 400 simulated events of "ok", and 100 of "fraud"."""
    return [
        {"model": name, "model_version": version, "ts": NOW, "y_true": truth}
        | {"y_pred": truth if 37 * (number // 5) % 100 < 100 * recall else other}
        for number in range(500)
        for version, pair in recalls.items()
        for truth, other, recall in [
            ("ok", "fraud", pair[0]) if number % 5 else ("fraud", "ok", pair[1])
        ]
    ]


def replica(canary=BETTER, then=lambda rig, more: rig.send(*more).text(), champion="v7"):
    """Gives a function for a replica's first scrape and all later ones, with `then` in between."""

    def scrapes(name):
        rig, rows = Rig(champion=champion), events(name, {"v6": STABLE, "v7": STABLE, "v8": canary})
        return rig.send(*rows).text(), then(rig, rows[:30])

    return scrapes


def idle(rig, more):
    return rig.text()


def down(rig, more):
    return None


def behind(rig, more):
    rig.send(*more).kafka.serve = lambda waiting: {}
    rig.kafka.write("events", more)
    rig.wait(40).service.publish()
    assert "catching up" in rig.service.status.pipeline.not_ready
    return b"".join(Scraper().render(rig.service.status)).decode()


def cut_off(rig, more):
    rig.send(*more).clock.sleep(60)  # with no answer from the cluster
    rig.service.step()
    assert not rig.service.status.pipeline.kafka_up
    return b"".join(Scraper().render(rig.service.status)).decode()


def promoted(rig, more):
    """The last events of both come, and then v8 goes on alone for an hour."""
    alone = [row | {"ts": NOW + 3600} for row in more if row["model_version"] == "v8"]
    return rig.send(*more).send(*alone, now=NOW + 3600).text(NOW + 3600)


def misread(name):
    """The stable version's predictions are no truths, so its numbers are withheld."""
    rows = events(name, {"v7": STABLE, "v8": BETTER})
    rows = [row | {"y_pred": 7} if row["model_version"] == "v7" else row for row in rows]
    rig = Rig(champion="v7").send(*rows)
    assert rig.scrape().find("numbers_withheld")
    return rig.text(), rig.send(*rows[:30]).text()


#: By the model's name: its replicas, the query's results, and arguments other than the usual.
CASES = {
    "better": ([replica()], [1], {}),
    "worse": ([replica(WORSE)], [-1], {}),
    "mixed": ([replica(MIXED)], [-1], {}),
    "undecided": ([replica(STABLE)], [0], {}),
    "better-and-stale": ([replica(then=idle)], [0], {}),
    "worse-and-stale": ([replica(WORSE, idle)], [-1], {}),
    "promoted-already": ([replica(then=promoted)], [0], {}),
    "withheld": ([misread], [0], {}),
    "other-champion": ([replica(champion="v6")], [0], {}),
    "unknown-champion": ([replica(champion="v5")], [0], {}),
    "unknown-model": ([], [], {}),
    "unknown-version": ([], [], {"model": "better", "canary": "v9"}),
    "other-namespace": ([], [], {"model": "better", "namespace": "staging"}),
    "down": ([replica(then=down)], [], {}),
    "behind": ([replica(then=behind)], [], {}),
    "cut-off": ([replica(then=cut_off)], [], {}),
    "both-better": ([replica(), replica()], [1], {}),
    "one-mixed": ([replica(), replica(MIXED)], [-1], {}),
    "one-undecided": ([replica(), replica(STABLE)], [0], {}),
    "one-withheld": ([replica(), misread], [0], {}),
    "one-down": ([replica(), replica(then=down)], [1], {}),
    "one-behind": ([replica(), replica(STABLE, behind)], [1], {}),
}


def serve(stack, first, later):
    """Answers one scrape with `first` and all others with `later`, or with an error for None."""
    texts = chain([first], repeat(later))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if (text := next(texts)) else 503)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.end_headers()
            self.wfile.write((text or "").encode())

        def log_message(self, *_):
            pass

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=(0.05,)).start()
    stack.callback(server.shutdown)
    return f"127.0.0.1:{server.server_port}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    require(shutil.which("prometheus"), "Prometheus (Debian: apt-get install prometheus)")
    with ExitStack() as stack:
        targets = [serve(stack, *each(name)) for name, case in CASES.items() for each in case[0]]
        server = Prometheus(tmp_path_factory.mktemp("rollouts") / "prometheus", targets)
        stack.enter_context(server.process)
        stack.callback(server.process.kill)
        scraped = f"count(count_over_time(up[5m]) >= 3) == {len(targets)}"
        wait_for(lambda: server.ready().query(scraped), 60)
        yield server


def queries(name, **given):
    """The page's query, and those of the two tools."""
    values = {"model": name, "canary": "v8", "stable": "v7", "namespace": ""} | given
    plain = PLAIN.replace("fraud@v8", "fraud@{canary}".format(**values))
    yield plain.replace("fraud", values["model"]).replace('"ml"', f'"{values["namespace"]}"')
    for query, variable in [
        (METRIC["provider"]["prometheus"]["query"], r"{{args\.(\w+)}}"),
        (FLAGGER["spec"]["query"], r"{{ variables\.(\w+) }}"),
    ]:
        yield re.sub(variable, lambda match: values[match[1]], query)


def argo(results):
    """The phase of an analysis that gets these results in turn, and the measurements it took."""
    failure, success = (
        compile(METRIC[key].replace("&&", "and"), key, "eval")
        for key in ("failureCondition", "successCondition")
    )
    counts, run = Counter(), 0
    for taken, result in enumerate(results, 1):
        fails, succeeds = (eval(each, {"result": result}) for each in (failure, success))
        phase = "Failed" if fails else "Successful" if succeeds else "Inconclusive"
        counts[phase] += 1
        run = run + 1 if phase == "Successful" else 0
        if counts["Failed"] > METRIC["failureLimit"]:
            return "Failed", taken
        if counts["Inconclusive"] > METRIC["inconclusiveLimit"]:
            return "Inconclusive", taken
        if run >= METRIC["consecutiveSuccessLimit"] or taken >= METRIC["count"]:
            return "Successful", taken
    return "Running", taken


def flagger(result):
    """Whether a check passes. Flagger takes the last series, and older ones let NaN through."""
    return bool(result) and not result[-1] < CHECK["thresholdRange"]["min"]


@pytest.mark.parametrize("name", CASES)
def test_only_a_current_verdict_of_better_promotes(server, name):
    _, expected, given = CASES[name]
    plain, for_argo, for_flagger = (
        [value for _, value in server.query(query)] for query in queries(name, **given)
    )
    assert plain == for_argo == for_flagger == expected
    endings = {(1,): ("Successful", 1), (-1,): ("Failed", 1)}
    assert argo(repeat(for_argo)) == endings.get(tuple(expected), ("Inconclusive", 1440))
    assert flagger(for_flagger) == (expected == [1])


def test_the_cases_have_the_verdicts_that_they_are_named_for(server):
    given = "last_over_time(streameval_comparison_verdict{model=~'.*@v8'}[5m]) == 1"
    verdicts = {labels["model"][:-3]: labels["verdict"] for labels, _ in server.query(given)}
    assert [verdicts[name] for name in VERDICTS] == list(VERDICTS)
    held_back = "better-and-stale", "promoted-already", "other-champion"
    assert {verdicts[name] for name in (*held_back, "down", "behind", "cut-off")} == {"better"}
    assert server.query('streameval_warning_active{code="unknown_champion"} == 1')


def test_argo_waits_for_a_late_verdict():
    waiting = [[], [0]] * 500
    assert argo([*waiting, [1]]) == ("Successful", 1001)
    assert argo([*waiting, [-1]]) == ("Failed", 1001)


def test_the_page_uses_the_templates_with_all_their_arguments():
    analysis = ROLLOUT["steps"][-1]["analysis"]
    assert analysis["templates"] == [{"templateName": ARGO["metadata"]["name"]}]
    assert CHECK["templateRef"] == {"name": FLAGGER["metadata"]["name"]}
    declared, passed = ({arg["name"] for arg in part["args"]} for part in (ARGO["spec"], analysis))
    assert declared == passed == set(CHECK["templateVariables"])
    assert len(set(queries("m"))) == 1
