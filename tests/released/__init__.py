"""What each release stored, and what its user docs showed.

While the package is still that of a release, `python -m tests.released COMMIT` writes the folder
`COMMIT`. The stored files of a committed folder are never rewritten. All events are simulated.

The program is used only from outside, so these checks outlast any change of its inside.
"""

from pathlib import Path

#: The folders of the releases, oldest first.
RELEASES = [Path(__file__).parent / commit for commit in ("8af9eac", "c954aab")]
