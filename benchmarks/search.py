"""Fit + query through `nearkin.Index`, against each peer at its best: `python -m benchmarks.search --help`."""

import argparse
import contextlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy.spatial import cKDTree

import nearkin
from benchmarks.cases import CASES, MORE_CASES
from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.machine import finish, hardware, table
from benchmarks.truth import truth_for
from nearkin.compiled.target import FEATURES

AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+f16c,+sse4.2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def environment(contender, avx2):
    settings = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    if contender == "FAISS" and "avx2" in FEATURES:  # its own OpenBLAS takes new CPUs for very old ones
        settings["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512f" in FEATURES else "Haswell"
    return settings | (AVX2_ONLY if avx2 else {})


def seconds(result):
    return result["fit"] + result["query"]


def contest(problem, avx2, forced):
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "problem")
        path.write_bytes(pickle.dumps((problem, truth_for(problem))))
        for name in [name for name in CONTENDERS if forced or name != "nearkin, forced"]:
            with contextlib.suppress(ImportError):  # the trial reports it
                if not CONTENDERS[name](problem):
                    continue
            # A peer whose pilot run shows it far behind another is only estimated.
            limit = 2.5 * min((seconds(results[peer]) for peer in PEERS if "fit" in results.get(peer, {})), default=10)
            command = [sys.executable, "-m", "benchmarks.trial", path, name, str(limit)]
            done = subprocess.run(command, env=environment(name, avx2), stdout=subprocess.PIPE, text=True, check=True)
            if result := json.loads(done.stdout.splitlines()[-1]):
                results[name] = result
    return results


def fastest_peer(results):
    return min((peer for peer in PEERS if "fit" in results.get(peer, {})), key=lambda peer: seconds(results[peer]))


def lead(results, peer):
    return seconds(results[peer]) / seconds(results["nearkin"])


def milliseconds(seconds):
    return f"{seconds * 1e3:.{int(seconds < 0.01)}f}"


def cell(result):
    fit = f"{milliseconds(result['fit'])} + " if result["fit"] else ""
    wrong = f" ({result['wrong']:.0%} wrong)" if result.get("wrong") else ""
    return f"{'about ' * ('estimated' in result)}{fit}{milliseconds(result['query'])}{wrong}"


def line(case, results):
    peer, ours = fastest_peer(results), results["nearkin"]
    return [
        case,
        cell(ours),
        f"{peer} {cell(results[peer])}",
        f"{lead(results, peer):.1f}x",
        f"{lead(results, 'scikit-learn'):.0f}x" if "wrong" in results.get("scikit-learn", {}) else "",
        f"{1 / lead(results, 'nearkin, forced'):.2f}" if "nearkin, forced" in results else "",
        f"{ours['memory'] / 1e6:.0f} / {results[peer]['memory'] / 1e6:.0f}",
    ]


def one_query():
    rows, query = np.random.default_rng(0).random((10_000, 4)), np.full((1, 4), 0.5)
    calls = nearkin.Index(rows).query, cKDTree(rows).query
    ours, theirs = (min(timeit.repeat(lambda call=call: call(query, 5), number=2000)) / 2000 * 1e6 for call in calls)
    return f"One query on 10,000 x 4 takes {ours:.1f} µs, and {theirs:.1f} µs in cKDTree."


def summary(everything):
    """Haversine stays out of the means, as no peer does it well."""
    everything = {case: results for case, results in everything.items() if "haversine" not in case} or everything
    over_best = geometric_mean(lead(results, fastest_peer(results)) for results in everything.values())
    shared = [results for results in everything.values() if "wrong" in results.get("scikit-learn", {})]
    over_sklearn = geometric_mean([lead(results, "scikit-learn") for results in shared] or [1])
    trials = [(name, result) for results in everything.values() for name, result in results.items()]
    absent = sorted({name for name, result in trials if "absent" in result})
    kernels = sorted({kernel for name, result in trials if name in PEERS for kernel in result.get("kernels", ())})
    return (
        f"Geometric mean of {len(everything)} cases: **{over_best:.1f}x the fastest peer** and "
        f"**{over_sklearn:.0f}x scikit-learn** in the {len(shared)} that it ran in full, "
        f"on {hardware()}. OpenBLAS kernels: {', '.join(kernels)}. "
        f"Absent peers: {', '.join(absent) or 'none'}."
    )


def results_table(everything):
    header = ["Case", "nearkin", "Fastest peer", "Lead", "Over scikit-learn", "Auto / forced", "MB, ours / peer's"]
    return table(header, [line(*item) for item in everything.items()])


def run_cases(cases, options, forced):
    everything = {}
    for case, make in cases.items():
        if options.cases and not any(part in case for part in options.cases):
            continue
        try:
            problem = make(options.data)
        except FileNotFoundError as error:
            print(f"{case}: skipped, as there is no {error.filename}")
            continue
        everything[case] = contest(problem, options.avx2, forced)
        print(*line(case, everything[case]), sep=" | ", flush=True)
    return everything


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="run only cases whose names contain one of these")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of real sets, as .npz files")
    parser.add_argument("--avx2", action="store_true", help="hold everyone to AVX2")
    parser.add_argument("--docs", type=Path, help="write the results into this folder's benchmarks.md")
    options = parser.parse_args()
    plain, more = run_cases(CASES, options, forced=not options.avx2), run_cases(MORE_CASES, options, forced=False)
    if options.avx2:
        everything = plain | more
        closest = min(everything, key=lambda case: lead(everything[case], fastest_peer(everything[case])))
        smallest = f"The smallest lead is {line(closest, everything[closest])[3]}, on {closest}."
        finish("avx2", f"{summary(everything)} {smallest}")
        return
    if plain:
        finish("search", f"{summary(plain)}\n\n{results_table(plain)}\n\n{one_query()}")
    if more:
        finish("more", f"{summary(more)}\n\n{results_table(more)}")


if __name__ == "__main__":
    main()
