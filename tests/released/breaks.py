"""Where a program that follows a release's user docs no longer works, because users gain by that.

Each line of a release's `surface.txt` that has gone is listed here, with words from the step in
`CHANGELOG.md` that tells users what to do.
"""

#: These flags are now only keys of the config file. Each has the commands that took it.
_NOW_KEYS = {
    "--watch-class": "run evaluate",
    "--max-matrix-classes": "run evaluate",
    "--max-series-classes": "run evaluate",
    "--class-window": "run evaluate",
    "--labels-time-field": "run evaluate check",
    "--tag-delimiter": "run evaluate check rules tally",
}
BREAKS = {
    "python Evaluator.__init__ takes max_classes=1000": "`max_classes=1000` in Python",
    "python Evaluator.__init__ takes missing_prediction='reject'": 'missing_prediction="reject"',
    **{
        f"command {command} {flag}": f"`{flag}`"
        for flag, commands in _NOW_KEYS.items()
        for command in commands.split()
    },
}
