"""A small training job. Under torchrun it is one worker; with --spawn it starts its own."""

import argparse
import ctypes
import datetime
import os
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.utils.data import DataLoader, TensorDataset

STEPS = 4


def misbehave(fault: str) -> bool:
    """Returns whether to leave this step's all-reduce out."""
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "raise":
        raise ValueError("bad batch")
    hoard = []
    while fault == "memory":
        hoard.append(b"x" * (64 << 20))
    return fault == "skip"


def train(spawned: int | None, options: argparse.Namespace) -> None:
    rank = int(os.environ["RANK"]) if spawned is None else spawned
    ranks = options.spawn or int(os.environ["WORLD_SIZE"])
    attempt = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))
    faults = options.fault[attempt:] if rank == options.culprit else []
    fault = faults[0] if faults else ""
    if fault == "segfault-at-start":
        misbehave("segfault")
    device = "cpu"
    if options.backend == "nccl":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", rank)))
        device = "cuda"
    timeout = datetime.timedelta(seconds=options.timeout)
    dist.init_process_group(options.backend, rank=rank, world_size=ranks, timeout=timeout)
    data = TensorDataset(torch.full((STEPS, 65536), float(rank + 1)))
    forks = "fork" if options.loaders else None
    loader = DataLoader(data, num_workers=options.loaders, multiprocessing_context=forks)
    for step, (batch,) in enumerate(loader):
        if step == STEPS - 1 and misbehave(fault):
            time.sleep(options.timeout * 2)
            continue
        # The stand-in GPU can copy, but has none of PyTorch's kernels.
        tensor = batch.to(device)
        dist.all_reduce(tensor)
        assert (tensor.cpu() == ranks * (ranks + 1) / 2).all()
    print(f"rank {rank}: all sums right", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="gloo")
    parser.add_argument("--spawn", type=int, default=0, help="how many workers to start")
    parser.add_argument("--loaders", type=int, default=0, help="DataLoader workers of each")
    parser.add_argument("--culprit", type=int, default=1, help="the rank that misbehaves")
    parser.add_argument("--timeout", type=int, default=600, help="seconds, for a collective")
    parser.add_argument(
        "--fault",
        nargs="*",
        default=[],
        choices=["segfault", "segfault-at-start", "raise", "memory", "skip"],
        help="one for each attempt of torchrun's",
    )
    arguments = parser.parse_args()
    if arguments.spawn:
        mp.spawn(train, (arguments,), arguments.spawn)
    else:
        train(None, arguments)
