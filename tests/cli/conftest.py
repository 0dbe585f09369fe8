import io
import json
import sys
from typing import NamedTuple

import pytest

from podwire.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.split("\n") if line]

    def values(self, topic):
        return [line["value"] for line in self.json if line["topic"] == topic]

    @property
    def refusal(self):
        """The one line that bad input gets."""
        assert (self.code, self.err.count("\n")) == (2, 1), self
        return self.err


@pytest.fixture
def podwire(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in a directory of its own."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = main.run([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def save(tmp_path):
    """Writes text, or JSON values one to a line, and returns the file's name."""

    def write(name, *parts):
        text = "".join(p if isinstance(p, str) else json.dumps(p) + "\n" for p in parts)
        (tmp_path / name).write_text(text)
        return name

    return write


@pytest.fixture(scope="session")
def demo_bus(tmp_path_factory):
    """The flags for a bus that has been through the demo. Tests only read it."""
    flags = ["--data-dir", str(tmp_path_factory.mktemp("demo"))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.environ", {})
        assert main.run(["up", "--from", "demo", "-o", "json", *flags]) == 0
    return flags
