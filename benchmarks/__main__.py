"""Run benchmarks, print their tables, and with --write put them in the manual."""

import argparse
import importlib
import os
import platform
import re
import warnings
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from pcareg_accessor import PcaregWarning, set_options

DOCS = Path(__file__).parent.parent / "docs"
NAMES = [
    "peers",
    "accuracy",
    "features",
    "shapes",
    "rank",
    "resources",
    "coverage",
    "backtest",
    "out_of_core",
]


def describe_machine():
    libraries = ", ".join(f"{n} {version(n)}" for n in ("numpy", "pandas", "xarray", "numba"))
    cores = f"{os.cpu_count()} {get_host_cpu_name()} cores"
    return f"{cores}, Python {platform.python_version()}, {libraries}"


def write_tables(name, text):
    """Replace what stands between the two `<!-- name -->` marks in the manual."""
    mark = f"<!-- {name} -->"
    (page,) = (page for page in DOCS.glob("*.md") if mark in page.read_text())
    block = f"{mark}\n\n{text}\n\n`python -m benchmarks {name}`: {describe_machine()}.\n\n{mark}"
    page.write_text(re.sub(f"{mark}.*{mark}", lambda _: block, page.read_text(), flags=re.DOTALL))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default="peers", choices=[*NAMES, "all"])
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    names = [arguments.names] if isinstance(arguments.names, str) else arguments.names
    warnings.simplefilter("ignore", PcaregWarning)
    set_options(progress=False)
    for name in NAMES if "all" in names else names:
        tables = importlib.import_module(f"benchmarks.{name}").build_tables()
        text = "\n\n".join(t.to_markdown(index=False, disable_numparse=True) for t in tables)
        print(text, end="\n\n")
        if arguments.write:
            write_tables(name, text)
