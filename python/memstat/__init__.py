"""How much RAM a neural network takes on its runtime, why, and how to lower it.

    report = memstat.report("model.onnx", target="onnxruntime", dims={"batch": 8})
    report.ram.limit_bytes

report, tune, fit, sweep, diff and shrink run the bundled command, and read only the model's structure.
measure runs the real runtime.
"""

# The names load at their first use, so that the command starts quickly and a measured process stays small.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from memstat._api import *

    __version__: str
else:

    def __getattr__(name):
        if name == "__version__":
            from importlib.metadata import version

            return version("memstat")
        if not name.startswith("_") or name == "__all__":
            import memstat._api

            if name == "__all__" or name in memstat._api.__all__:
                return getattr(memstat._api, name)
        raise AttributeError(f"module 'memstat' has no attribute {name!r}")

    def __dir__():
        return [*__getattr__("__all__"), "__version__"]
