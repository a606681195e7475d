"""Where training runs, and making it repeat bit for bit."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from threadpoolctl import threadpool_limits

from sheffer.errors import InputError


def check_device(device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"--device {device}: torch {torch.__version__} finds {count or 'no'} CUDA device(s) here.")


@contextmanager
def repeatable(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch, and use one thread in each library, so that the number of cores cannot change a result.

    New tensors go on the ``device``.
    """
    check_device(device)
    threads, gpus = torch.get_num_threads(), [] if device == "cpu" else [torch.device(device).index or 0]
    placed = torch.device(device) if gpus else nullcontext()  # It slows every call of torch.
    with torch.random.fork_rng(devices=gpus), torch.enable_grad(), threadpool_limits(1), placed:
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
