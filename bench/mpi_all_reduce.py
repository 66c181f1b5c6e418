"""One rank of Open MPI's side of collectives.py. Rank 0 prints the milliseconds of an all-reduce of each size."""

import statistics
import sys
import time

from mpi4py import MPI

ROUNDS = 5
ROUND_SECONDS = 0.3


def milliseconds(size: int) -> float:
    world = MPI.COMM_WORLD
    values = [bytearray(b"\0\0\x80\x3f" * (size // 4)), MPI.FLOAT]
    sums = [bytearray(size), MPI.FLOAT]

    def mean_seconds(count: int) -> float:
        world.Barrier()
        began = time.perf_counter()
        for _ in range(count):
            world.Allreduce(values, sums)
        return float(world.allreduce(time.perf_counter() - began, MPI.MAX)) / count

    mean_seconds(1)
    count = max(1, int(ROUND_SECONDS / mean_seconds(2)))
    return 1e3 * statistics.median(mean_seconds(count) for _ in range(ROUNDS))


if __name__ == "__main__":
    times = [milliseconds(int(size)) for size in sys.argv[1:]]
    if MPI.COMM_WORLD.rank == 0:
        print(*times)
