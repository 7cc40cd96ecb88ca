"""Install thyroflow into .venv from pinned versions, then run the demo or the tests.

python3 bootstrap.py demo [--method METHOD]
python3 bootstrap.py test [pytest's options]
python3 bootstrap.py install
"""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / "bin"
# Each process starts servers of its own, which take a gigabyte or two.
TEST = ["pytest", "--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile"]
COMMANDS = {"demo": ["thyroflow", "demo"], "test": TEST, "install": []}


def install() -> None:
    pins = (ROOT / "requirements.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    wanted, stamp = hashlib.sha256(pins).hexdigest(), BIN.with_name("installed")
    if stamp.exists() and stamp.read_text() == wanted:
        return
    sys.stderr.write("Installing into .venv. This takes a few minutes, once.\n")
    if not (BIN / "pip").exists():
        venv.create(BIN.parent, with_pip=True, symlinks=True)
    pip = [BIN / "pip", "install", "--quiet", "-c", "requirements.txt", "-e", ".[dev]"]
    if subprocess.call(pip, cwd=ROOT):
        sys.exit("The installation failed.")
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("thyroflow needs Python 3.11 or newer.")
    if not arguments or arguments[0] not in COMMANDS:
        sys.exit(__doc__)
    install()
    if command := COMMANDS[arguments[0]]:
        folder = ROOT if arguments[0] == "test" else None
        return subprocess.call([BIN / command[0], *command[1:], *arguments[1:]], cwd=folder)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
