"""Freezes this release's surface, schemas and stored data, for tests/promises to hold it to."""

import argparse
import json
import logging
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scripts import generate
from scripts.samples import layouts, stored
from scripts.surface import sections

RELEASES = generate.ROOT / "tests/promises/releases"


def main(arguments: Sequence[str], releases: Path = RELEASES) -> int:
    parser = argparse.ArgumentParser("python -m scripts.freeze", description=__doc__)
    parser.add_argument("--overwrite", action="store_true", help="only for an unpublished release")
    overwrite = parser.parse_args(arguments).overwrite
    project = tomllib.loads((generate.ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    target = releases / project["project"]["version"]
    if target.exists() and not overwrite:
        advice = "raise the version in pyproject.toml, or give --overwrite if it was not published"
        print(f"{target.name} is frozen already: {advice}", file=sys.stderr)
        return 2
    # Made apart, so that a failure leaves the former set whole.
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, target.name)
        shutil.copytree(generate.ROOT / "schemas/avro", made / "avro")
        (made / "surface.json").write_text(_by_lines(sections.current(), 2) + "\n")
        (made / "layouts.json").write_text(_by_lines(layouts.current(), 3) + "\n")
        stored.write(made)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(made, target)
    return 0


def _by_lines(value: Any, depth: int) -> str:
    """JSON with a line for each name, so that releases can be compared with diff."""
    if not depth or not isinstance(value, dict):
        return json.dumps(value, sort_keys=True)
    lines = (f"{json.dumps(key)}: {_by_lines(value[key], depth - 1)}" for key in sorted(value))
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    logging.disable()  # The story holds a dead letter on purpose.
    sys.exit(main(sys.argv[1:]))
