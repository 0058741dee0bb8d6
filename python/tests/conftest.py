"""The tests use the package as it is installed, from a folder of their own."""

import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "testdata" / "example.onnx"


@pytest.fixture(autouse=True)
def in_folder_with_example(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copyfile(EXAMPLE, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
