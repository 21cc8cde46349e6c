"""Where a program that follows a release's user docs no longer works, because users gain by that.

Each line of a release's `surface.txt` that has gone is listed here, with words from the step in
`CHANGELOG.md` that tells users what to do.
"""

BREAKS = {}
