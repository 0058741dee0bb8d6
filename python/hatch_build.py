"""Hatchling's hooks: they give the package its version, and put the command in the wheel.

MEMSTAT_VERSION gives the version, as in v1.2.0-rc.1; the default is the commit's tag.
GOOS and GOARCH choose another platform, as they do for Go.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

# The command is static, so one Linux wheel serves every C library. Go itself needs macOS 12.
PLATFORM_TAGS = {
    "linux/amd64": "manylinux2014_x86_64.manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}
STAGES = {"dev": ".dev", "alpha": "a", "beta": "b", "rc": "rc"}
LICENCE = re.compile(r"licen[cs]e|^copying|^notice|^patents$", re.IGNORECASE)
COMMAND = "./cmd/memstat"


def python_version(version: str) -> str:
    """Spells a semantic version as Python's packaging does. Every pre-release stays below its release."""
    match = re.fullmatch(r"v?(\d+(?:\.\d+)*)(?:-?((?<=-)[\w.-]+|(?:alpha|beta|rc)[\w.-]*))?(?:\+([\w.-]+))?", version)
    if not match:
        raise ValueError(f"a wheel cannot have the version {version!r}; give one such as v1.2.0 or v1.2.0-rc.1")
    spelled, prerelease, build = match.groups("")
    label = build
    if known := re.fullmatch(rf"({'|'.join(STAGES)})[.-]?(\d*)", prerelease.lower()):
        spelled += STAGES[known[1]] + str(int(known[2] or 0))
    elif prerelease:  # a label alone would rank above the release
        spelled += ".dev0"
        label = f"{prerelease}.{build}"
    if words := re.findall(r"[a-z0-9]+", label.lower()):
        spelled += "+" + ".".join(words)
    return spelled


def source_version(root: str) -> str:
    """Returns the version that was asked for, or else the commit's tag, or else one that names the commit."""
    if asked := os.environ.get("MEMSTAT_VERSION"):
        return asked
    if not (Path(root, ".git").exists() and shutil.which("git")):
        return "v0.0.0-dev"
    describe = ["git", "describe", "--tags", "--match=v[0-9]*", "--candidates=0", "--always"]
    tag = subprocess.run(describe, cwd=root, capture_output=True, text=True, check=False).stdout.strip()
    return tag if tag.startswith("v") else f"v0.0.0-dev+{tag or 'unknown'}"


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = python_version(source_version(self.root))


class Command(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise RuntimeError("building memstat needs Go, from https://go.dev/dl; a built wheel needs none")
        system, processor = self.go("env", "GOOS", "GOARCH")
        build_data["pure_python"] = False
        if tag := PLATFORM_TAGS.get(f"{system}/{processor}"):
            build_data["tag"] = f"py3-none-{tag}"
        else:
            build_data["infer_tag"] = True

        # An editable install runs from the clone, so its command goes there.
        self.scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        folder = Path(self.root, "python", "memstat", "bin") if editable else Path(self.scratch.name)
        command = folder / ("memstat.exe" if system == "windows" else "memstat")
        shown = os.environ.get("MEMSTAT_VERSION") or self.metadata.version
        self.go("build", "-trimpath", "-buildvcs=false", f"-ldflags=-s -w -X main.version={shown}", f"-o={command}", COMMAND)
        if editable:
            return

        include = build_data["force_include"]
        include[str(command)] = f"memstat/bin/{command.name}"
        for name, licence in self.licences():
            include[str(licence)] = f"memstat-{self.metadata.version}.dist-info/licenses/third_party/{name}/{licence.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()

    def go(self, *arguments: str) -> list[str]:
        """Returns the lines that a go command prints."""
        environment = os.environ | {"CGO_ENABLED": "0"}
        return subprocess.check_output(["go", *arguments], cwd=self.root, env=environment, encoding="utf-8").splitlines()

    def licences(self) -> Iterator[tuple[str, Path]]:
        """Yields each licence and notice of all that is linked into the command, with the name of its library."""
        modules = self.go("list", "-deps", "-f={{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", COMMAND)
        folders = dict(line.split(" ", 1) for line in modules) | {"go": self.go("env", "GOROOT")[0]}
        for name, folder in sorted(folders.items()):
            found = [path for path in sorted(Path(folder).iterdir()) if LICENCE.search(path.name) and path.suffix != ".go"]
            if not found and name == "go":  # Homebrew and some Linux distributions keep it elsewhere; golang.org/x has the same
                found = [Path(folders["golang.org/x/sys"], "LICENSE")]
            if not found:
                raise RuntimeError(f"no licence was found in {folder}")
            yield from ((name, path) for path in found)
