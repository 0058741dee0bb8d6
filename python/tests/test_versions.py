import runpy
from pathlib import Path

import pytest
from packaging.version import Version

pytest.importorskip("hatchling")
python_version = runpy.run_path(str(Path(__file__).parents[1] / "hatch_build.py"))["python_version"]


def test_versions_keep_their_order() -> None:
    ascending = [
        "v1.1.9",
        "v1.2.0-dev.3",
        "v1.2.0-dev.10",
        "v1.2.0-alpha",
        "v1.2.0-beta.2",
        "v1.2.0-rc.1",
        "v1.2.0",
        "v1.2.1-dev",
    ]
    versions = [Version(python_version(version)) for version in ascending]
    assert versions == sorted(set(versions))


@pytest.mark.parametrize("suffix", ["dev.3", "rc1", "rc.1.2", "nightly.20260101", "0.20260101-abcdef", "post.1", "1", "rc.1+b5"])
def test_a_pre_release_is_below_its_release(suffix: str) -> None:
    assert Version("1.1.9") < Version(python_version(f"v1.2.0-{suffix}")) < Version("1.2.0")


def test_a_word_is_no_version() -> None:
    with pytest.raises(ValueError, match="such as v1.2.0"):
        python_version("latest")
