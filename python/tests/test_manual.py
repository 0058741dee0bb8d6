import re
import shlex
from pathlib import Path

from samples import command

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")


def test_the_examples_run() -> None:
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    lines = re.findall(r"^memstat (measure .*)", PAGE, re.MULTILINE)
    assert examples and lines
    exec("\n".join(examples), {})  # noqa: S102
    for line in lines:
        done = command(*shlex.split(line))
        assert done.returncode == 0 and done.stdout.startswith("Peak: "), done.stderr
