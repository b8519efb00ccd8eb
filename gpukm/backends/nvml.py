"""What the NVIDIA driver says about this machine. It needs no CuPy."""

from functools import cache

import pynvml


@cache
def gpu_names() -> tuple[str, ...]:
    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return tuple(pynvml.nvmlDeviceGetName(handle) for handle in handles)
    except pynvml.NVMLError:
        return ()


def driver() -> str | None:
    if not gpu_names():
        return None
    cuda = pynvml.nvmlSystemGetCudaDriverVersion()
    return f"{pynvml.nvmlSystemGetDriverVersion()}, for CUDA {cuda // 1000}.{cuda % 1000 // 10}"


def cuda_major() -> int:
    """The latest major version of CUDA that the driver supports, or 0 without a GPU."""
    return int(pynvml.nvmlSystemGetCudaDriverVersion()) // 1000 if gpu_names() else 0


def free_memory(pci_bus_id: str) -> int:
    """0 where NVML cannot tell. Its device numbers are not CUDA's, hence the bus id."""
    if not gpu_names():
        return 0
    try:
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
        return int(pynvml.nvmlDeviceGetMemoryInfo(handle).free)
    except pynvml.NVMLError:
        return 0


def cure() -> str:
    """What to do when CUDA cannot be used."""
    if not gpu_names():
        return "No NVIDIA GPU with a working driver was found; use backend='numpy'."
    major = min(max(cuda_major(), 12), 13)
    return (
        f'Install the CuPy that suits this driver, with pip install "cupy-cuda{major}x[ctk]", '
        "and check CUDA_VISIBLE_DEVICES."
    )
