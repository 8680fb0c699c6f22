import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from svmqp.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def refusal(self):
        assert self.status == 2
        return self.err


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, after writing the files given by keyword."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, **files):
        for name, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            Path(name.replace("_", ".")).write_bytes(content)
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
