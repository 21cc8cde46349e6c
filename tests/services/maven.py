"""Jars from Maven, fetched once. Each file in `jars/` lists those of one program."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"
NEEDS = "Java 17 or later and Maven (Debian: apt-get install default-jdk-headless maven)"
#: These programs live for minutes at most, so Java is set to spend little on starting them.
JAVA = [
    "java",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]


def _list_of(program):
    return Path(__file__).with_name("jars") / f"{program}.xml"


def _folder_of(program):
    return CACHE / f"{program}-{hashlib.sha256(_list_of(program).read_bytes()).hexdigest()[:8]}"


def can_run(program):
    return bool(shutil.which("java") and (_folder_of(program).exists() or shutil.which("mvn")))


def fetched(program):
    """The folder with all that the program's list names, and what that depends on."""
    folder = _folder_of(program)
    if not folder.exists():
        print(f"Fetching the jars of {program} with Maven (once) ...", flush=True)
        CACHE.mkdir(exist_ok=True)
        # Renamed when whole, so that an interrupted download is never taken for the program.
        partial = Path(tempfile.mkdtemp(dir=CACHE))
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        with (CACHE / "maven").open("w") as lock:  # two downloads at once spoil Maven's own cache
            fcntl.flock(lock, fcntl.LOCK_EX)
            done = subprocess.run(["mvn", "-q", "-B", "-f", _list_of(program), *goal])
        if done.returncode:
            shutil.rmtree(partial)
            done.check_returncode()
        try:
            partial.rename(folder)
        except OSError:  # another test process got there first
            shutil.rmtree(partial)
    return folder


def classpath(program):
    return f"{fetched(program)}/*"
