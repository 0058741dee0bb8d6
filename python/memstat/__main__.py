"""The memstat command: the bundled program, and measure, which needs Python."""

import os
import sys


def program() -> str:
    """Returns the path of the bundled program. MEMSTAT_PROGRAM names another build of it."""
    bundled = os.path.join(os.path.dirname(__file__), "bin", "memstat.exe" if sys.platform == "win32" else "memstat")
    return os.path.abspath(os.environ.get("MEMSTAT_PROGRAM") or bundled)


def cannot_start(error: OSError) -> str:
    return f"cannot start {program()}: {error.strerror}; install memstat with pip, from a clone or from this platform's wheel"


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:2] == ["help", "measure"]:
        arguments = ["measure", "--help"]
    if arguments[:1] == ["measure"]:
        from memstat._measuring import command

        return command.main(arguments[1:])

    try:
        if sys.platform == "win32":  # which has no exec
            import signal
            import subprocess

            signal.signal(signal.SIGINT, lambda *_: None)  # the program gets Ctrl-C too, and decides what it means
            return subprocess.call([program(), *arguments])
        os.execv(program(), ["memstat", *arguments])
    except OSError as error:
        print(f"memstat: {cannot_start(error)}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
