"""The package's public names."""

from memstat import results
from memstat._calls import diff, fit, report, shrink, sweep, tune
from memstat._measuring.measure import measure
from memstat._measuring.measurement import Measurement
from memstat._models import Model
from memstat.errors import Error, GateError, MissingRuntimeError, RunError, SizeError
from memstat.results import RAM, Diff, Fit, Report, Result, Shrink, Sweep, Tuning

__all__ = [
    "RAM",
    "Diff",
    "Error",
    "Fit",
    "GateError",
    "Measurement",
    "MissingRuntimeError",
    "Model",
    "Report",
    "Result",
    "RunError",
    "Shrink",
    "SizeError",
    "Sweep",
    "Tuning",
    "diff",
    "fit",
    "measure",
    "report",
    "results",
    "shrink",
    "sweep",
    "tune",
]
