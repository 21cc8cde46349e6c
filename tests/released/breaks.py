"""Where a program that follows a release's user docs no longer works, because users gain by that.

Each line of a release's `surface.txt` that has gone is listed here, with words from the step in
`CHANGELOG.md` that tells users what to do.
"""

BREAKS = {
    "python Evaluator.__init__ takes max_classes=1000": "`max_classes=1000` in Python",
    "python Evaluator.__init__ takes missing_prediction='reject'": 'missing_prediction="reject"',
}
