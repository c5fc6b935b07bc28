"""Runs the benchmarks that are named, or all, and prints a Markdown table. The machine should be otherwise idle."""

import argparse
import os
import pkgutil
import re
import signal
import sys
from pathlib import Path

import torch

from benchmarks.figures import NotMeasured

BENCHMARKS = {
    "training": "cost:beside_training",
    "indicator": "cost:beside_indicator",
    "processor": "eager:on_processor",
    "gpu": "eager:on_gpu",
    "transport": "transport:beside_bare_streams",
    "flower": "transport:beside_flower",
    "nvflare": "transport:beside_nvflare",
    "memory": "scale:memory",
    "crowd": "scale:crowd",
    "history": "growth:history",
    "images": "growth:images",
    "base": "growth:base",
    "tables": "tables:measure",
    "epochs": "site:epochs",
    "heads": "site:heads",
    "start": "start:measure",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(BENCHMARKS)}")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that the children end too
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(*processor, f"{len(os.sched_getaffinity(0))} cores", gpu, f"torch {torch.__version__}\n", sep=", ")
    print("| What | Measured | Beside | Measured | Ratio | At most |\n|---|---|---|---|---|---|")
    for name in names:
        try:
            for figure in pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}")():
                print("|", " | ".join(figure.row()), "|", flush=True)
        except NotMeasured as reason:
            print(f"| `{name}` | not measured: {reason} | | | | |", flush=True)


main()
