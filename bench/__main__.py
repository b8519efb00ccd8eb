"""python -m bench [TABLE ...]: times gpukm beside its peers, and prints Markdown tables.

GPUKM_DATA names the folder of real data. A table whose data, peer or GPU is missing says so.
"""

import argparse
from importlib import import_module

from bench import measure

TABLES = {
    "lloyd": "lloyd",
    "growth": "lloyd",
    "seeding": "lloyd",
    "sketches": "sketches",
    "out_of_core": "out_of_core",
    "minibatch": "methods",
    "medians": "methods",
    "medoids": "methods",
    "cosine": "methods",
    "improve": "methods",
    "choose_k": "methods",
    "cluster": "cluster",
    "gpu": "gpu",
    "tiles": "gpu",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--repeats", type=int, default=3, help="timed runs after a warm-up")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - TABLES.keys():
        parser.error(f"no such table: {', '.join(unknown)}")
    measure.REPEATS = arguments.repeats
    print(measure.machine())
    for name in arguments.tables or TABLES:
        print(f"\n## {name}\n", flush=True)
        try:
            getattr(import_module(f"bench.{TABLES[name]}"), name)()
        except (ModuleNotFoundError, measure.Unavailable) as reason:
            print(f"Not measured: {reason}")


if __name__ == "__main__":
    main()
