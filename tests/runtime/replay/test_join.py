def test_without_times(evaluate, save):
    labels = save("id;label\n7.0;b\n8;b\n7;a\n99;a\n", "labels.csv")
    flags = "--labels", labels, "--default-label", "a", "--join-horizon", "1d"
    outcome = evaluate("id,pred\n7,a\n8,a\n9,a\n9,a\n", *flags)
    assert outcome.all["confusion"] == [[2, 0], [1, 0]]
    assert outcome.stderr == (
        "joined pairs: 2; predictions with the default label: 1; "
        "labels without a prediction: 1; repeats: 1\n"
    )


def test_with_times_the_horizon_and_corrections_apply(evaluate, save):
    rows = [(1, "b", "01-02"), (2, "a", "01-20"), (1, "a", "01-04")]
    lines = (f'{{"ref": {n}, "label": "{x}", "time": "2026-{day}"}}\n' for n, x, day in rows)
    flags = ["--labels", save("".join(lines), "labels.jsonl"), "--labels-id-field", "ref"]
    flags += ["--join-horizon", "7d"]
    outcome = evaluate("id,pred,date\n1,a,2026-01-01\n2,a,2026-01-01\n", *flags, "--every", "1d")
    assert [(p["start"], p["accuracy"]) for p in outcome.model["periods"]] == [(1767225600, 1)]
    assert outcome.report["join"]["dropped"]["prediction"]["expired"] == 1


def test_no_pair_is_an_error(evaluate, save):
    outcome = evaluate("id,pred\nr7,a\n", "--labels", save("id,label\n7,a\n", "labels.csv"))
    assert (outcome.code, "The first ids are 'r7' and '7'" in outcome.stderr) == (2, True)
    assert "no column has the id" in evaluate("pred\na\n", "--labels", "labels.csv").stderr
