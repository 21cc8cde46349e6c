"""python -m tests.lowest: pip constraints that hold what users install at its lower bounds."""

import re
import tomllib
from pathlib import Path

FOR_DEVELOPERS = ("test", "dev")


def constraints():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    requirements = list(project["dependencies"])
    for extra, listed in project["optional-dependencies"].items():
        requirements += [] if extra in FOR_DEVELOPERS else listed
    for requirement in requirements:
        bound = re.match(r"([\w-]+)(?:\[.*?\])?>=([\d.]+)", requirement)
        assert bound, f"{requirement} has no lower bound"
        yield f"{bound[1]}=={bound[2]}"


if __name__ == "__main__":
    print("\n".join(constraints()))
