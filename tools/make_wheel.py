"""Packs a built memstat as a Python wheel that holds only the command, for pip and uvx. release.sh calls it."""

import argparse
import base64
import hashlib
import re
import stat
import zipfile
from pathlib import Path

# The command is static, so one Linux wheel serves every C library. Go itself needs macOS 12.
TAGS = {
    "linux/amd64": ["manylinux2014_x86_64", "manylinux_2_17_x86_64", "musllinux_1_1_x86_64"],
    "linux/arm64": ["manylinux2014_aarch64", "manylinux_2_17_aarch64", "musllinux_1_1_aarch64"],
    "darwin/amd64": ["macosx_12_0_x86_64"],
    "darwin/arm64": ["macosx_12_0_arm64"],
    "windows/amd64": ["win_amd64"],
    "windows/arm64": ["win_arm64"],
}
SUMMARY = "The RAM that a neural network takes on its runtime, from the model file alone"
PRERELEASES = {"alpha": "a", "beta": "b", "rc": "rc"}


def python_version(version: str) -> str:
    """Spells a version such as v1.2.0-rc.1 as Python's packaging does. Any other suffix becomes a local label."""
    match = re.fullmatch(r"v?(\d+(?:\.\d+)*)(?:-?(alpha|beta|rc)\.?(\d+))?(?:[-+]([\w.+-]+))?", version)
    if not match:
        raise SystemExit(f"a wheel cannot have the version {version!r}; give one such as v1.2.0 or v1.2.0-rc.1")
    release, stage, number, label = match.groups()
    if stage:
        release += PRERELEASES[stage] + number
    if label:
        release += "+" + re.sub(r"[^a-z0-9]+", ".", label.lower()).strip(".")
    return release


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def wheel_files(version: str, platform: str, built: Path) -> dict[str, bytes]:
    """Returns the contents of a wheel by path, its record last."""
    info = f"memstat-{version}.dist-info"
    command = "memstat.exe" if platform.startswith("windows") else "memstat"
    files = {f"memstat-{version}.data/scripts/{command}": (built / command).read_bytes()}

    metadata = ["Metadata-Version: 2.4", "Name: memstat", f"Version: {version}", f"Summary: {SUMMARY}"]
    for path in sorted((built / "licenses").rglob("*")):
        if path.is_file():
            name = "third_party/" + path.relative_to(built / "licenses").as_posix()
            files[f"{info}/licenses/{name}"] = path.read_bytes()
            metadata.append(f"License-File: {name}")
    metadata += ["Description-Content-Type: text/markdown", "", (built / "README.md").read_text(encoding="utf-8")]
    files[f"{info}/METADATA"] = "\n".join(metadata).encode()

    wheel = ["Wheel-Version: 1.0", "Generator: memstat", "Root-Is-Purelib: false"]
    wheel += [f"Tag: py3-none-{tag}" for tag in TAGS[platform]]
    files[f"{info}/WHEEL"] = "\n".join([*wheel, ""]).encode()

    record = "".join(record_line(name, data) for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("platform", choices=TAGS)
    parser.add_argument("built", type=Path, help="a folder with the command, README.md and licenses/")
    parser.add_argument("out", type=Path, help="the folder to write to")
    args = parser.parse_args()

    version = python_version(args.version)
    path = args.out / f"memstat-{version}-py3-none-{'.'.join(TAGS[args.platform])}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in wheel_files(version, args.platform, args.built).items():
            member = zipfile.ZipInfo(name)  # dated 1980, so that the same input gives the same wheel
            mode = 0o755 if ".data/scripts/" in name else 0o644
            member.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
