"""A pool of mpi4py's default size, which is every slot but its own."""

from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor


def square(number: int) -> tuple[int, int]:
    return number * number, MPI.COMM_WORLD.Get_size()


if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        squares, sizes = zip(*pool.map(square, range(20)))
    print(sum(squares), "from", *set(sizes), "workers")
