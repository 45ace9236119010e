"""Times one contender on one problem, in a process of its own: `python -m benchmarks.trial FILE CONTENDER LIMIT`."""

import json
import pickle
import sys
import time
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.machine import blas_kernels, forget_peak, memory
from benchmarks.truth import wrong_share

RUNS, PATIENCE = 9, 0.7  # best of up to this many runs, begun within this many seconds


def run(setting, problem, queries):
    start = time.perf_counter()
    answer = setting(problem, problem.rows)
    fitted = time.perf_counter()
    found = answer(queries)
    return 0 if problem.filtered else fitted - start, time.perf_counter() - fitted, found


def measure(setting, problem, truth, limit, piloted):
    queries = problem.rows if problem.queries is None else problem.queries
    count = queries.shape[0]
    if piloted:
        pilot = min(max(count // 40, 64), 1 + 10**10 // problem.rows.size)
        fit, query, _ = run(setting, problem, queries[:pilot])
        if fit + query > 0.1 and fit + query * count / pilot > limit:
            return {"fit": fit, "query": query * count / pilot, "estimated": True}
    times, begun = [], time.perf_counter()
    while len(times) < RUNS and time.perf_counter() - begun < PATIENCE * (1 if len(times) > 1 else 2):
        found = None
        *seconds, found = run(setting, problem, queries)
        times.append(seconds)
    fit, query = min(times, key=sum)
    wrong = wrong_share(problem, found, truth)
    return {"fit": fit, "query": query, "wrong": wrong}


def main(path, contender, limit):
    with Path(path).open("rb") as file:
        problem, truth = pickle.load(file)
    try:
        settings = CONTENDERS[contender](problem)
    except ImportError:
        return {"absent": True}
    best, limit = {}, float(limit)
    # A pilot run tells nothing where the time does not follow the number of queries.
    piloted = not (problem.filtered or problem.question == "pairs" or contender == "pynndescent")
    for name, setting in reversed(settings.items()):
        few = problem.rows if problem.filtered else problem.rows[:5000]
        setting(problem, few)(problem.rows[:64])  # loads the libraries
        if contender.startswith("nearkin"):  # every kernel that the whole problem needs is compiled or loaded now
            run(setting, problem, problem.rows[:1100] if problem.queries is None else problem.queries)
        idle = memory("VmRSS")
        forget_peak()
        result = measure(setting, problem, truth, limit, piloted)
        result |= {"setting": name, "memory": memory("VmHWM") - idle}
        best = min(best or result, result, key=lambda result: result["fit"] + result["query"])
        limit = min(limit, 2 * (best["fit"] + best["query"]))
    return best and best | {"kernels": blas_kernels()}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
