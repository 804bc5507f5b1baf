/* Prints the sum of 1..N over all ranks and where each ran. Each rank's term comes from
 * libterm.so, which the loader finds only through LD_LIBRARY_PATH. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    NAME_SIZE = 64
};

int term(int rank);

int main(int argc, char **argv)
{
    char host[NAME_SIZE] = "";
    int rank;
    int size;
    int sum;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int mine = term(rank);
    char(*hosts)[NAME_SIZE] = calloc((size_t)size, NAME_SIZE);

    gethostname(host, NAME_SIZE - 1);
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Gather(host, NAME_SIZE, MPI_CHAR, hosts, NAME_SIZE, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("sum %d on", sum);
        for (int i = 0; i < size; i++)
            printf(" %s", hosts[i]);
        printf("\n");
        fflush(stdout);
    }
    free(hosts);
    return MPI_Finalize();
}
