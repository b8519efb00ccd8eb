"""python -m bench [TABLE ...]: times gpukm beside its peers, and prints Markdown tables.

GPUKM_DATA names the folder of real data. A table whose data, peer or GPU is missing says so;
if it was asked for by name, the exit code is then 1.
"""

import argparse
import inspect
import math
import sys
from importlib import import_module

from bench import measure

TABLES = {
    "lloyd": "lloyd",
    "growth": "lloyd",
    "seeding": "seeding",
    "seeding_cost": "seeding",
    "seeding_time": "seeding",
    "small": "small",
    "sparsify": "sketches",
    "project": "sketches",
    "sketches": "sketches",
    "multilevel": "multilevel",
    "multilevel_index": "multilevel",
    "multilevel_large": "multilevel",
    "out_of_core": "out_of_core",
    "hard_inputs": "hard_inputs",
    "slow_cases": "slow_cases",
    "tables": "tables",
    "prototypes": "categories",
    "categories": "categories",
    "minibatch": "methods",
    "medians": "methods",
    "medoids": "methods",
    "cosine": "methods",
    "improve": "methods",
    "choose_k": "methods",
    "scores": "scores",
    "nearest": "search",
    "codebooks": "search",
    "balanced": "search",
    "linkage": "hierarchy",
    "linkage_greedy": "hierarchy",
    "linkage_grid": "hierarchy",
    "linkage_large": "hierarchy",
    "dbscan": "density",
    "hdbscan": "density",
    "hdbscan_shares": "density",
    "density_large": "density",
    "metrics": "density",
    "leiden": "communities",
    "leiden_default": "communities",
    "spectral": "communities",
    "agreement": "communities",
    "knn": "neighbors",
    "knn_probes": "neighbors",
    "mixture": "mixture",
    "mixture_stream": "mixture",
    "cluster": "cluster",
    "serial": "serial",
    "instructions": "instructions",
    "threads": "main_job",
    "gpu_bits": "main_job",
    "gpu_calls": "gpu_calls",
    "gpu": "gpu",
    "gpu_search": "gpu_search",
    "gpu_graph": "gpu_search",
    "gpu_density": "gpu_density",
    "gpu_linkage": "gpu_hierarchy",
    "gpu_scores": "gpu_scores",
    "gpu_multilevel": "gpu_multilevel",
    "paths": "gpu_paths",
    "gpu_mixture": "gpu_mixture",
    "kernels": "gpu_kernels",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--repeats", type=int, default=3, help="timed runs after a warm-up")
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="a GPU table begins no work after this"
    )
    parser.add_argument(
        "--only",
        nargs="+",
        default=(),
        metavar="WORK",
        help="the works to run, in a table that takes this",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - TABLES.keys():
        parser.error(f"no such table: {', '.join(unknown)}")
    measure.REPEATS = arguments.repeats
    print(measure.machine())
    unmeasured = False
    for name in arguments.tables or TABLES:
        print(f"\n## {name}\n", flush=True)
        try:
            table = getattr(import_module(f"bench.{TABLES[name]}"), name)
            options = inspect.signature(table).parameters.keys() & {"seconds", "only"}
            table(**{option: getattr(arguments, option) for option in options})
        except (ModuleNotFoundError, measure.Unavailable) as reason:
            print(f"Not measured: {reason}")
            unmeasured = True
    print(f"\n{measure.blas()}")
    if unmeasured and arguments.tables:
        sys.exit(1)


if __name__ == "__main__":
    main()
