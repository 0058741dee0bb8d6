"""Runs a model on its real runtime.

In the caller's process:
    measure.py, command.py       the call and its command line
    plan.py, own.py              the requests that a report assumes, and the user's own inputs
    bench.py, progress.py        which processes run
    copies.py, compare.py        a copy against its original
    figures.py, measurement.py   the result
In a process that fresh.py starts:
    serving.py                   a job, which the recorders in tools/oracle extend
    runtimes.py, inputs.py, resident.py, workload.py
"""
