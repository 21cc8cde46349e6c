"""The inputs on which two commits are compared. All are simulated, except the real files."""

import gzip
import json
from dataclasses import replace
from random import Random

import pandas as pd

from benchmarks import payloads
from tests.diagnostics import test_labels
from tests.released import RELEASES
from tests.released import cases as released
from tests.released.cases import NOW, Case
from tests.services import data
from tests.services.topics import encode, pairs

FORMATS = ("json", "csv", "prometheus", "table", "html")
_JUNK = [b"oops", {"y_pred": "cat"}, {"y_true": "cat"}, {"y_true": "cat", "y_pred": {"a": 1}}]


def _plain(name, events, *flags, config=""):
    return Case(name, flags, {"--topic": list(events)}, {}, config)


def _whole(case):
    """A released case, with all of its messages at once."""
    messages = {flag: [*first, *case.after[flag]] for flag, first in case.before.items()}
    return replace(case, before=messages, after={})


def _binary(count):
    random = Random(0)
    for number in range(count):
        truth = int(random.random() < 0.3)
        score = round(0.3 * truth + 0.7 * random.random(), 3)
        yield {
            "id": number,
            "y_true": truth,
            "y_pred": int(score >= 0.5),
            "p": score,
            "amount": random.randrange(300),
            "env": random.choice(["prod", "qa"]),
            "ts": NOW - 3000 + number,
        }


def of_json():
    """Cases whose messages are JSON, so that they can be read as files too."""
    cases = [_whole(case) for case in released.cases(RELEASES[-1])]
    binary, scored = list(_binary(2000)), ("--score-field", "p")
    many = [e | {"model": f"m{e['id'] % 2}", "y_pred": e["id"] % 151} for e in binary]
    unlabelled = [event | {"y_true": None} if event["id"] % 3 else event for event in binary]
    labels = [{"id": e["id"], "y_true": 1, "ts": e["ts"] + 9} for e in binary if e["y_true"]]
    return [
        *cases,
        _plain("binary", binary, *scored, "--at-fpr", "0.1", "--at-precision", "0.8"),
        _plain("threshold", released.without("y_pred", binary), *scored, "--threshold", "0.4"),
        _plain("values", binary, "--value-field", "amount", "--where", "env=prod"),
        _plain("margins", [e | {"p": 8 * e["p"] - 4} for e in binary], *scored),
        _plain("confidence", binary, "--confidence-field", "p"),
        _plain("rejects", binary[:300] + 5 * _JUNK, "--max-rejected", "1"),
        _plain("unlabelled", unlabelled, "--allow-unlabelled", *scored),
        _plain("limits", many, "--max-classes", "120", "--config=exact-labels=true"),
        _plain("many-values", binary, "--segment", "id", "--max-segment-values", "5"),
        _plain("wrong-field", binary, "--truth-field", "nope"),
        _plain("coded", [e | {"y_true": "ab"[e["y_true"]]} for e in binary]),
        Case(
            "default-label",
            ("--default-label", "0", "--join-horizon", "1m"),
            {"--topic": released.without("y_true", binary), "--labels-topic": labels},
            {},
        ),
    ]


def of_payloads(registry):
    """One case for each shape of message in the benchmarks."""
    flags = "--schema-registry", registry.url
    return [
        _plain(f"payload-{number}", payload.make(600, registry), *payload.flags, *flags)
        for number, payload in enumerate(payloads.PAYLOADS.values())
    ]


def commands(folder):
    """Write the files, and give the command lines that read them, by name."""
    lines = {}
    for case in of_json():
        if case.is_reader:
            continue
        paths = {flag: folder / f"{case.name}{flag}.jsonl" for flag in case.before}
        for flag, path in paths.items():
            path.write_bytes(b"".join((encode(each) or b"") + b"\n" for each in case.before[flag]))
        (config := folder / f"{case.name}.toml").write_text(case.config)
        line = ["evaluate", paths["--topic"], "--model", "pets", "--config", config, *case.flags]
        line += ["--labels", paths["--labels-topic"]] if "--labels-topic" in paths else []
        lines |= {f"{case.name} as {form}": [*line, "--format", form] for form in FORMATS}
        lines[f"{case.name} over time"] = [*line, "--every", "10m", "--format", "csv"]
        lines[f"{case.name} gated"] = [*line, "--fail-under", "accuracy=0.99", "--fail-if-worse"]
        lines[f"{case.name} rules"] = ["rules", "--config", config, "--min-accuracy", "0.9"]
    for path in (*_tables(folder), *_labels(folder), *sorted(data.DATA.glob("*.csv.gz"))):
        lines[path.name] = ["evaluate", path, "--format", "json"]
    gates = ("macro_f1=0.99", "roc_auc=0.99", "recall:1=0.99", "mcc=0.99", "nope=1")
    for gate in gates:
        line = ["evaluate", folder / "binary--topic.jsonl", "--score-field", "p"]
        lines[f"gate {gate}"] = [*line, "--fail-under", gate, "--fail-over", "log_loss=0.1"]
    for command in ("run", "tally", "check", "evaluate", "rules"):
        lines[f"help of {command}"] = [command, "--help"]
    return {name: list(map(str, line)) for name, line in lines.items()}


def _tables(folder):
    """The same events in each kind of file, also out of order and without times."""
    frame = pd.DataFrame(_binary(1500))
    frame.to_parquet(folder / "table.parquet")
    frame.to_excel(folder / "table.xlsx", index=False)
    frame.to_json(folder / "table-columns.json")
    frame.to_csv(folder / "table-semicolons.csv", sep=";", decimal=",", encoding="utf-16")
    frame.sample(frac=1, random_state=0).to_csv(folder / "table-shuffled.csv", index=False)
    frame.drop(columns="ts").to_csv(folder / "table-untimed.tsv", sep="\t", index=False)
    frame.rename(columns={"y_true": "a", "y_pred": "b"}).to_csv(folder / "table-unnamed.csv")
    dated = frame.assign(ts=pd.to_datetime(frame["ts"], unit="s"))
    (folder / "table-dated.csv.gz").write_bytes(gzip.compress(dated.to_csv().encode()))
    return sorted(folder.glob("table*"))


def _labels(folder):
    """Labels in all the spellings that the tests know."""
    for number, (written, *_) in enumerate(test_labels.READINGS.values()):
        (path := folder / f"labels-{number}.json").write_text(json.dumps(pairs(*written)))
        yield path
