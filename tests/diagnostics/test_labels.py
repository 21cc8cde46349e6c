"""Labels as people write them give scikit-learn's numbers with no flag, or are refused."""

import json
import pickle
import re
import shlex
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from streameval import Evaluator
from streameval.config.config import Config
from tests.diagnostics import ways
from tests.diagnostics.ways import WAYS, Refusal
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig
from tests.oracle import close
from tests.rig import Rig
from tests.services.program import call
from tests.services.topics import pairs
from tests.tally.rig import ReaderRig, tallied

each_way = pytest.mark.parametrize("way", WAYS, ids=lambda way: way.__name__)


def simulated(classes, size=300, errors=0.1, seed=0):
    random = Random(seed)
    truths = random.choices(classes, k=size)
    return truths, [
        random.choice(classes) if random.random() < errors else label for label in truths
    ]


def respelled(labels, spell, share=1.0, seed=1):
    random = Random(seed)
    return [spell(label) if random.random() < share else label for label in labels]


def assert_is_of(window, truths, predictions, labels=None):
    """The numbers of a window are scikit-learn's for these labels, whatever it calls them."""
    assert not isinstance(window, Refusal), window
    truths, predictions = list(map(str, truths)), list(map(str, predictions))
    assert window["events"] == len(truths)
    assert window["accuracy"] == close(metrics.accuracy_score(truths, predictions))
    for average in ("macro", "micro", "weighted"):
        expected = metrics.precision_recall_fscore_support(
            truths, predictions, labels=labels, average=average, zero_division=0
        )
        assert list(window[average].values()) == close(expected[:3]), average


T, P = simulated(["spam", "ham"], 400)
BITS = simulated([0, 1])
PETS = simulated(["cat", "dog", "fox"])
DOGS = simulated(["Cardigan", "cardigan", "beagle"], errors=0.2)
LETTERS = simulated(["a", "A", "b"], errors=0.9)
MARKS = simulated(["C", "C++", "C#", "A+", "A-"], errors=0.9)
CASED = simulated(["Apple", "apple"], errors=1)
PADDED = respelled(PETS[0], lambda _: -100, 0.2)
KEPT = [[side[n] for n, truth in enumerate(PADDED) if truth != -100] for side in PETS]
SIGNS = simulated([-1, 0, 1])
WORDS = ["no", "yes"].__getitem__

#: By name: the labels as they are written, the clean ones, and the classes that are averaged.
READINGS = {
    "case": ((["Spam", "Ham"], ["spam", "ham"]), (["spam", "ham"],) * 2),
    "three stray truths": (
        ([*T, *["Spam"] * 3], [*P, *["spam"] * 3]),
        ([*T, *["spam"] * 3], [*P, *["spam"] * 3]),
    ),
    "mixed at random": (
        (
            respelled(T, str.title, 0.5),
            respelled(respelled(P, str.title, 0.5, 2), "{}.".format, 0.2, 3),
        ),
        (T, P),
    ),
    "quotes": ((T, respelled(P, '"{}".'.format, 0.3)), (T, P)),
    "two kinds of cardigan": (DOGS, DOGS),
    "single letters": (LETTERS, LETTERS),
    "marks that matter": (MARKS, MARKS),
    "never one class": (CASED, CASED),
    "LABEL_0": ((BITS[0], respelled(BITS[1], "LABEL_{}".format)), BITS),
    "yes and no": ((respelled(BITS[0], WORDS), BITS[1]), BITS),
    "fastText": ((["a", "b", "b"], ["__label__a", "__label__b", "__label__a"]), ("abb", "aba")),
    "no answer": (
        (["a", "b"] * 50, [None] * 40 + ["a", "b"] * 30),
        (["a", "b"] * 50, ["-"] * 40 + ["a", "b"] * 30, ["a", "b"]),
    ),
    "a word for no answer": (
        (T, respelled(P, lambda _: "N/A", 0.2)),
        (T, respelled(P, lambda _: "-", 0.2), ["ham", "spam"]),
    ),
    "padding": ((PADDED, PETS[1]), KEPT),
    "-1 is predicted too": (SIGNS, SIGNS),
    "-1 is one of two": (([-1, 1] * 20, [1] * 40),) * 2,
    "one stray NA": (([*T, "NA"], [*P, "ham"]), ([*T, "NA"], [*P, "ham"], ["ham", "spam"])),
}

#: By name: the labels as they are written, the code of the refusal, and settings that mend it.
REFUSALS = {
    "names and numbers": (
        (["cat", "dog"], [0, 1]),
        "disjoint_classes",
        {"prediction_alias": ("0=cat", "1=dog")},
    ),
    "one shared code": (
        (BITS[0], [label + 1 for label in BITS[1]]),
        "disjoint_classes",
        {"prediction_alias": ("1=0", "2=1")},
    ),
    "signs": (
        ([2 * label - 1 for label in BITS[0]], BITS[1]),
        "disjoint_classes",
        {"truth_alias": ("-1=0",)},
    ),
    "counted from 1": (
        ([label + 2 for label in SIGNS[0]], [label + 1 for label in SIGNS[1]]),
        "disjoint_classes",
        {"truth_alias": ("1=0", "2=1", "3=2")},
    ),
    "one renamed class": (
        (PETS[0], [label.replace("fox", "vixen") for label in PETS[1]]),
        "disjoint_classes",
        {"prediction_alias": ("vixen=fox",)},
    ),
    **{
        f"{word} for no label": (
            ([word if label == -100 else label for label in PADDED], PETS[1]),
            "missing_as_class",
            {"truth_alias": (f"{word}=",)},
        )
        for word in (-1, "NA", "?")
    },
    "padding on both sides": (
        (PADDED, [t if t == -100 else p for t, p in zip(PADDED, PETS[1], strict=True)]),
        "missing_as_class",
        {"truth_alias": ("-100=",)},
    ),
}
CLEAN = {
    "names and numbers": (["cat", "dog"],) * 2,
    "one shared code": BITS,
    "signs": BITS,
    "counted from 1": SIGNS,
    "one renamed class": PETS,
}


@each_way
@pytest.mark.parametrize("name", READINGS)
def test_one_sensible_reading_is_taken(name, way):
    written, clean = READINGS[name]
    assert_is_of(way(pairs(*written)), *clean)


@each_way
@pytest.mark.parametrize("name", REFUSALS)
def test_two_readings_are_refused_and_each_has_its_flag(name, way):
    written, code, mending = REFUSALS[name]
    refusal = way(pairs(*written))
    assert isinstance(refusal, Refusal)
    assert (code in refusal.text, "--config exact-labels=true" in refusal.text) == (True, True)
    assert_is_of(way(pairs(*written), **mending), *CLEAN.get(name, KEPT))
    assert_is_of(way(pairs(*written), exact_labels=True), *written)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("name", REFUSALS)
def test_mended_settings_bring_back_what_was_counted_meanwhile(name, restarts, tmp_path):
    written, _, mending = REFUSALS[name]
    settings = {"window": ("5m", 1000), "segment": ("shop",)}
    events = [event | {"shop": n % 2} for n, event in enumerate(pairs(*written))]
    with Rig(tmp_path, **settings) as rig:
        assert isinstance(ways.shown(rig.send(*events)), Refusal)
        if not restarts:
            both = vars(rig.config.reading) | vars(rig.config.service)
            rig.service.reloads.append(lambda: Config.of(**both, **settings, **mending))
            rig.step()
    with Rig(tmp_path, **settings, **mending) as rig:
        model = rig.document()["models"]["events"]
        for window in ("5m", "last_1000", "all"):
            assert_is_of(model["windows"][window], *CLEAN.get(name, KEPT))
        fresh = Rig(**settings, **mending).send(*events).document()["models"]["events"]
        for value, segment in model["segments"]["shop"].items():
            ours, theirs = (
                each["windows"]["5m"] for each in (segment, fresh["segments"]["shop"][value])
            )
            assert [ours[key] for key in ("events", "accuracy", "macro", "mcc")] == [
                theirs[key] for key in ("events", "accuracy", "macro", "mcc")
            ]
        assert rig.status().snapshot.caveats == []


def test_aliases_of_both_sides_bring_the_numbers_back_and_a_misread_baseline_goes(tmp_path):
    settings = {"baseline_events": 200, "drift_step": 20}
    events = pairs(T, [int(event == "spam") for event in P])
    with Rig(tmp_path, **settings) as rig:
        rig.send(*events)
    with Rig(tmp_path, aliases={"0": "ham", "1": "spam"}, **settings) as rig:
        assert_is_of(ways.shown(rig), T, P)
        baseline = rig.send(*events).document()["models"]["events"]["baseline"]
        assert baseline["accuracy"] == close(metrics.accuracy_score(T[:200], P[:200]))


def test_the_flags_in_a_refusal_work_as_they_are_printed():
    lines = "".join(json.dumps(event) + "\n" for event in pairs(*REFUSALS["? for no label"][0]))
    advice = re.search("If so, add (.*);", call("evaluate", "-", input=lines).stderr)[1]
    done = call("evaluate", "-", "--format=json", *shlex.split(advice), input=lines)
    assert_is_of(json.loads(done.stdout)["models"]["default"]["windows"]["all"], *KEPT)


@each_way
@pytest.mark.parametrize("cells", [["a|b", "a", "b", "b|c", "c"], ["['a', 'b']", "['a']", "[]"]])
def test_sets_of_tags_are_no_classes(way, cells):
    assert "--multi-label" in way(pairs(*simulated(cells))).text


@each_way
def test_classes_with_marks_in_their_names_are_classes(way):
    labels = simulated(["tench, Tinca tinca", "billing|refund", "billing|invoice", "login|reset"])
    assert_is_of(way(pairs(*labels)), *labels)


@each_way
def test_other_classes_leave_the_averages(way):
    window = way(pairs("aabb", ["a", "a", "b", "junk"]), classes=("a", "b"))
    assert window["macro"]["f1"] == close(5 / 6)
    assert_is_of(window, "aabb", ["a", "a", "b", "junk"], ["a", "b"])


def test_a_model_that_often_answers_nothing_fails_its_gate(evaluate):
    table = "y_true,y_pred\n" + "a,\n" * 40 + "a,a\nb,b\n" * 30
    done = evaluate(table, "--fail-under", "accuracy=0.9")
    assert (done.code, "accuracy is 0.6," in done.stderr) == (1, True)
    assert evaluate(table, "--missing-prediction", "reject").all["accuracy"] == 1


def test_a_missing_key_is_no_answer_once_the_field_has_been_found(tmp_path):
    with Rig(tmp_path) as rig:
        assert rig.send({"y_true": "a", "answer": "a"}).rejected == {"missing_field": 1}
        rig.send({"y_true": "a"}, {"y_true": "a", "y_pred": "a"})
    with Rig(tmp_path) as rig:
        report = rig.send({"y_true": "a"}).report()
        assert (report.events, report.accuracy) == (3, close(1 / 3))


@each_way
def test_a_prediction_that_is_always_null_is_refused(way):
    assert "--prediction-field" in way(pairs(T, [None] * len(T))).text


@pytest.mark.slow
@pytest.mark.parametrize("way", [ways.in_a_file, ways.in_python, ways.on_a_topic])
def test_3000_classes(way):
    labels = simulated([f"class {number}" for number in range(3000)], 60_000)
    assert_is_of(way(pairs(*labels)), *labels)


def test_the_series_of_many_classes_are_bounded():
    names = [f"class {number}" for number in range(1500)]
    rig = Rig(watch_class=(names[-1],)).send(*pairs(names, names))
    with_series = {sample.labels["class"] for sample in rig.scrape().find("class_recall")}
    assert with_series == {*names[:1000], names[-1]}


def test_classes_past_the_memory_budget_withhold_the_averages(save):
    names = [f"class {number}" for number in range(6000)]
    rig = Rig(max_state_size="1MB", drift=False).send(*pairs(names[:4000], names[:4000]))
    scrape = rig.send(*pairs(names, names)).scrape()
    assert scrape.value("accuracy", window="all") == 1
    assert not scrape.find("f1") + scrape.find("mcc") + scrape.find("balanced_accuracy")
    assert scrape.value("numbers_withheld", code="classes_folded") == 1


def test_models_that_are_spelled_alike_are_one(evaluate):
    events = [
        event for name in ("Fraud", "fraud", "fraud.") for event in pairs("ab", "ab", model=name)
    ]
    report = evaluate("".join(json.dumps(event) + "\n" for event in events), name="a.jsonl").report
    assert (list(report["models"]), report["guessed"]["models"]) == (
        ["Fraud"],
        {"fraud": "Fraud", "fraud.": "Fraud"},
    )
    reader = ReaderRig().send(*tallied(events[:2]), *tallied(events[2:]))
    for rig in (Rig().send(*events), reader):
        assert (list(rig.engine.models), rig.report("Fraud").events) == (["Fraud"], 6)


def test_a_saved_state_keeps_models_that_are_spelled_alike(tmp_path):
    events = [event for name in ("Fraud", "fraud") for event in pairs("ab", "ab", model=name)]
    with Rig(tmp_path, exact_labels=True) as rig:
        rig.send(*events)
    with Rig(tmp_path) as rig:
        assert [rig.send(*events[2:]).report(name).events for name in ("Fraud", "fraud")] == [2, 6]


def test_each_guess_is_listed(evaluate):
    table = "y_true,y_pred\nSpam,spam\nHam,ham\nHam,None\n"
    guessed = evaluate(table).report["guessed"]["labels"]
    assert guessed == {"default": {"Spam": "spam", "Ham": "ham", "None": None}}
    assert (
        "guessed that 'None' is no class, 'Spam' is 'spam'" in evaluate(table, form="table").stdout
    )


def test_a_class_keeps_its_name_when_a_plainer_spelling_strays_in(tmp_path):
    with Rig(tmp_path) as rig:
        rig.send(*pairs(["Spam", "Ham"] * 30, ["Spam", "Ham"] * 30), *pairs(["spam"], ["Spam"]))
    with Rig(tmp_path) as rig:
        assert (rig.report().classes, rig.report().accuracy) == (["Ham", "Spam"], 1)


def test_settings_and_scores_find_a_class_in_any_spelling():
    evaluator = Evaluator(positive="spam", costs={"spam": {"ham": 10}})
    scores = [0.9 if label == "spam" else 0.2 for label in P]
    evaluator.update_many(respelled(T, str.title), respelled(P, str.upper), score=scores)
    report, is_spam = evaluator.report(), [label == "spam" for label in T]
    assert report.roc_auc == close(metrics.roc_auc_score(is_spam, scores))
    assert report.cost == 10 * list(zip(T, P, strict=True)).count(("spam", "ham"))


def test_spellings_that_were_told_apart_stay_apart(tmp_path):
    later = simulated(["Cardigan", "cardigan"], 3000, errors=1)
    with Rig(tmp_path) as rig:
        rig.send(*pairs(*DOGS))
    with Rig(tmp_path) as rig:
        both = DOGS[0] + later[0], DOGS[1] + later[1]
        assert_is_of(ways.shown(rig.send(*pairs(*later))), *both)


def test_pairs_move_to_their_own_class_once_that_is_told_apart():
    truths, predictions = ["beagle", "Cardigan", *DOGS[0]], ["beagle", "cardigan", *DOGS[1]]
    evaluator = Evaluator(windows=["5m", 1000])
    for pair in zip(truths[:60], predictions, strict=False):
        evaluator.update_many(*zip(pair, strict=True))
    evaluator = pickle.loads(pickle.dumps(evaluator))
    evaluator.update_many(truths[60:], predictions[60:])
    for window in ("5m", 1000, "all"):
        assert_is_of(evaluator.report(window).to_dict(), truths, predictions)


def test_corrected_labels_follow_a_class_that_is_told_apart():
    rig = JoinRig()
    first = [("beagle", "beagle"), ("Cardigan", "Cardigan"), ("Cardigan", "cardigan")]
    for numbers, part in ((range(3), first), (range(3, 303), zip(*DOGS, strict=True))):
        numbered = list(zip(numbers, part, strict=True))
        rig.send(*({"id": n, "y_pred": p, "ts": NOW - 9} for n, (_, p) in numbered))
        rig.label(*({"id": n, "y_true": t, "ts": NOW - 8} for n, (t, _) in numbered))
        rig.label(
            {
                "id": 2,
                "y_true": "beagle" if 2 in numbers else "cardigan",
                "ts": NOW - 7 + numbers[0],
            }
        )
    clean = ["beagle", "Cardigan", "cardigan"]
    assert_is_of(ways.shown(rig), clean + DOGS[0], clean + DOGS[1])


def test_workers_that_have_merged_what_the_reader_tells_apart_are_not_believed():
    confused = pairs(["Cardigan", "beagle"] * 20, ["cardigan", "beagle"] * 20)
    rig = ReaderRig().send(*tallied(pairs(*DOGS)), *tallied(confused))
    assert "--classes" in ways.shown(rig).text


def test_small_tallies_of_mixed_spellings_add_up_to_one_class():
    written, clean = READINGS["mixed at random"]
    assert_is_of(ways.through_tallies(pairs(*written), size=9), *clean)


def test_evaluators_that_spell_differently_add_up():
    first, second = Evaluator(), Evaluator()
    first.update_many(respelled(T, str.title), P)
    second.update_many(T, respelled(P, str.upper))
    assert_is_of((first + second).report().to_dict(), T * 2, P * 2)


def test_tags_are_spelled_in_any_way_too():
    evaluator = Evaluator(multi_label=True)
    evaluator.update_many([["Spam", "Scam"], ["Spam"]], [["spam", "scam"], ["spam."]])
    assert (evaluator.report().classes, evaluator.report().accuracy) == (["scam", "spam"], 1)


@pytest.mark.parametrize("junk", ["{}_v2".format, str.upper, lambda _: None, lambda _: 7])
def test_a_model_that_was_read_cleanly_keeps_its_numbers_and_alarms(junk, tmp_path):
    settings = {"baseline_events": 1000, "drift_step": 50}
    with Rig(tmp_path, **settings) as rig:
        rig.send(*pairs(T * 3, P * 3))
    with Rig(tmp_path, **settings) as rig:
        for part in ways.cut(pairs(T, respelled(P, junk)), 25):
            rig.send(*part)
        assert ways.shown(rig)["accuracy"] == close(0.75 * metrics.accuracy_score(T, P))
        assert rig.scrape().value("drift_active", signal="error") == 1


SPELLINGS = [
    *(str.upper, str.title, "{}.".format, '"{}"'.format, "'{}.'".format, "__label__{}".format),
    lambda label: f"LABEL_{label}" if label.isdigit() else label,
    lambda label: {"0": "No", "1": "yes"}.get(label, label),
]
VOCABULARIES = [["spam", "ham"], ["0", "1"], ["0", "1", "2", "3"], ["cat", "dog", "red fox"]]
changes = st.lists(
    st.tuples(st.sampled_from(SPELLINGS), st.sampled_from([0.02, 0.5, 1])), max_size=1
)


@settings(max_examples=60)
@given(
    classes=st.sampled_from(VOCABULARIES),
    sides=st.tuples(changes, changes),
    errors=st.sampled_from([0, 0.2, 1]),
    size=st.sampled_from([None, 7, 60]),
    seed=st.integers(0, 999),
)
def test_respelled_events_give_the_clean_result_or_a_refusal(classes, sides, errors, size, seed):
    clean = simulated(classes, 240, errors, seed)
    written = list(clean)
    for side, spellings in enumerate(sides):
        for spell, share in spellings:
            written[side] = respelled(written[side], spell, share, seed + 1 + side)
    if not isinstance(window := ways.in_python(pairs(*written), size), Refusal):
        assert_is_of(window, *clean)


@settings(max_examples=100)
@given(
    classes=st.sampled_from(
        [*VOCABULARIES, ["1", "2", "3"], ["a", "A"], ["-1", "1"], list("abcdefg")]
    ),
    habit=st.sampled_from(["at random", "always the same", "always the next"]),
    size=st.sampled_from([0, 1, 5, 30, 300]),
    seed=st.integers(0, 999),
)
def test_a_merely_bad_model_is_never_refused(classes, habit, size, seed):
    random = Random(seed)
    truths = classes + random.choices(classes, [random.random() ** 3 for _ in classes], k=size)
    predictions = {
        "at random": random.choices(classes, k=len(truths)),
        "always the same": [random.choice(classes)] * len(truths),
        "always the next": [classes[classes.index(label) - 1] for label in truths],
    }[habit]
    assert_is_of(ways.in_python(pairs(truths, predictions)), truths, predictions)


def test_every_case_on_a_real_topic(kafka, service):
    topic, cases = kafka.create(), READINGS | REFUSALS
    # Padding is a class for all models once one of them has predicted it.
    del cases["padding on both sides"]
    kafka.send(
        topic, [event for name, case in cases.items() for event in pairs(*case[0], model=name)]
    )
    run = service(topic).ready()
    report, scrape = run.report(), run.scrape()
    for name in cases:
        window = report["models"][name]["windows"]["1h"]
        if name in READINGS:
            assert_is_of(window, *READINGS[name][1])
            assert scrape.value("accuracy", model=name, window="1h") == window["accuracy"]
        else:
            assert (window["accuracy"], scrape.find("accuracy", model=name)) == (None, [])
            assert scrape.value("numbers_withheld", model=name, code=REFUSALS[name][1]) == 1


def test_classes_that_a_baseline_has_apart_are_apart_from_the_first_event():
    """The test set has nine in ten of the sweaters wrong, so that is no incident later."""
    truths = ["Cardigan"] * 300 + ["cardigan"] * 100 + ["owl"] * 300
    predictions = [*truths[:310], *["owl"] * 90, *truths[400:]]
    held_out = Evaluator(exact_labels=True)
    held_out.update_many(truths, predictions)
    evaluator = Evaluator(baseline=held_out.report())
    evaluator.update_many(["Cardigan", "cardigan", "owl"], ["cardigan", "cardigan", "owl"])
    assert evaluator.report().accuracy == pytest.approx(2 / 3)
    evaluator.update_many(
        ["cardigan", "owl"] * 2000, ["owl", "owl"] * 1800 + ["cardigan", "owl"] * 200
    )
    assert evaluator.alarms == []


def test_an_abstention_with_a_score_is_wrong_too(evaluate):
    table = "y_true,y_pred,s\n" + "1,1,0.9\n0,0,0.1\n1,,0.6\n0,,0.4\n1,1,0.8\n" * 20
    window = evaluate(table, "--score-field", "s").all
    assert (window["events"], window["accuracy"], window["roc_auc"]) == (100, 0.6, 1)
    assert evaluate(table, "--score-field", "s", "--threshold", "0.5").all["accuracy"] == 1
