"""Turns the benchmarks' rows into a Markdown table, a line as each arrives."""

import sys

print("| Work | Baseline | reapkit | Times better (lowest to highest) |")
print("| --- | --- | --- | --- |", flush=True)
for line in sys.stdin:
    name, baseline, ours, unit, ratio, lowest, highest = line.rstrip("\n").split("\t")
    theirs = "" if baseline == "-" else f"{baseline} {unit}"
    better = "" if ratio == "-" else f"**{ratio}** ({lowest} to {highest})"
    print(f"| {name} | {theirs} | {ours} {unit} | {better} |", flush=True)
