"""Check the package as a user gets it: sdist, then wheel, installed away from the checkout."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
SUBPACKAGES = ["watcher", "consumers", "schemas"]


def run(directory: Path, *command: str | Path) -> str:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONPATH" and not name.startswith("PODWIRE_")
    }
    result = subprocess.run(
        command, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}dist-check: failed: {' '.join(map(str, command))}")
    return result.stdout


def install(directory: Path) -> Path:
    """Build and install the package, and return the new environment's bin directory."""
    # With no format named, build makes the wheel from the sdist, which proves the sdist complete.
    run(directory, sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT)
    (wheel,) = (directory / "dist").glob("*.whl")
    run(directory, sys.executable, "-m", "venv", "venv")
    programs = directory / "venv" / "bin"
    run(directory, programs / "pip", "install", "--quiet", "--no-compile", wheel)
    return programs


def check_imports(directory: Path, python: Path) -> None:
    for name in SUBPACKAGES:
        probe = f"import importlib.util, podwire.{name}; print(importlib.util.find_spec({name!r}))"
        if run(directory, python, "-c", probe).strip() != "None":
            sys.exit(f"dist-check: {name} is importable outside podwire")


def check_replay(directory: Path, podwire: Path) -> None:
    lines = run(directory, podwire, "replay", "demo", "-o", "json").splitlines()
    if "workflow-status" not in {json.loads(line).get("topic") for line in lines}:
        sys.exit("dist-check: replaying the demo printed no workflow-status record")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="podwire-dist-") as name:
        directory = Path(name)
        programs = install(directory)
        check_imports(directory, programs / "python")
        check_replay(directory, programs / "podwire")
    print("dist-check: passed")


if __name__ == "__main__":
    main()
