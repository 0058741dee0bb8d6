"""The resident memory of this process, in bytes."""

import ctypes
import os
import sys
from contextlib import suppress


def status(key: str) -> int:
    """Returns one of the sizes that Linux keeps, or 0 where there is none."""
    with suppress(OSError), open("/proc/self/status", "rb") as lines:
        for line in lines:
            if line.startswith(key.encode() + b":"):
                return int(line.split()[1]) * 1024
    return 0


if sys.platform == "win32":

    def _counters() -> list[int]:
        """Returns the sizes in PROCESS_MEMORY_COUNTERS, which start with the peak and the present working set."""

        class Counters(ctypes.Structure):
            _fields_ = [("size", ctypes.c_uint32), ("faults", ctypes.c_uint32), ("sizes", ctypes.c_size_t * 8)]

        counters, this_process = Counters(), ctypes.c_void_p(-1)
        if not ctypes.windll.kernel32.K32GetProcessMemoryInfo(this_process, ctypes.byref(counters), ctypes.sizeof(counters)):
            raise ctypes.WinError()
        return list(counters.sizes)

    def peak() -> int:
        return _counters()[0]

    def now() -> int:
        return _counters()[1]

else:
    import resource

    def peak() -> int:
        # On Linux, getrusage would count the process that started this one.
        unit = 1 if sys.platform == "darwin" else 1024
        return status("VmHWM") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    def now() -> int:
        if size := status("VmRSS"):
            return size
        with os.popen(f"/bin/ps -o rss= -p {os.getpid()}") as printed:
            return int(printed.read()) * 1024


def reset_peak() -> None:
    """Starts the peak afresh, where the system can."""
    with suppress(OSError), open("/proc/self/clear_refs", "w") as file:
        file.write("5")


def idle() -> int:
    """Returns the size to count from, and starts the peak there."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)  # or the pages that the imports freed would hold a small model for nothing
    reset_peak()
    return now()
