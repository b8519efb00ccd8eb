"""gpukm beside its peers. `python -m bench --help` lists the tables."""

import os

# Some machines set these, and OpenBLAS then runs kernels meant for another CPU, which slows the
# peers and not gpukm. It reads them when it is loaded, so they go before NumPy is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
