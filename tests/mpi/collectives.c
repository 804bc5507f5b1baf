/* Checks an allreduce, an all-to-all and a split by shared memory. Rank 0 prints, for each rank,
 * its host, its place among the ranks that share memory with it, and the number of its program.
 *
 * With the arguments ACTION RANK, that rank misbehaves after MPI_Init: abort, crash or leave. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RANKS_MAX = 256,
    TEXT_SIZE = 64,
    NAP_US = 2000,
    REST_US = 300000,
};

/* The checker knows no MPI_Ibarrier, and loses sight of a request in await()'s loop.
 * NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */

/* MPI's own waits spin, and the ranks are many more than the cores. */
static void await(MPI_Request *request)
{
    int done = 0;

    while (MPI_Request_get_status(*request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done)
        usleep(NAP_US);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

/* The others first come to rest, so that none fails over the culprit before it is seen. */
static void misbehave(const char *action, int culprit)
{
    MPI_Request request;

    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    await(&request);
    if (!culprit)
        for (;;)
            pause();
    usleep(REST_US);
    if (!strcmp(action, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 17);
    if (!strcmp(action, "crash"))
        raise(SIGKILL);
    _exit(0);
}

static int all_to_all_errors(int rank, int size)
{
    int sent[RANKS_MAX];
    int got[RANKS_MAX];
    int errors = 0;
    MPI_Request request;

    for (int i = 0; i < size; i++)
        sent[i] = rank * RANKS_MAX + i;
    MPI_Ialltoall(sent, 1, MPI_INT, got, 1, MPI_INT, MPI_COMM_WORLD, &request);
    await(&request);
    for (int i = 0; i < size; i++)
        errors += got[i] != i * RANKS_MAX + rank;
    return errors;
}

static void describe(int rank, char *text)
{
    MPI_Comm near;
    int *program;
    int has_program;
    int place;
    int neighbours;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &near);
    MPI_Comm_rank(near, &place);
    MPI_Comm_size(near, &neighbours);
    MPI_Comm_free(&near);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &has_program);
    gethostname(text, TEXT_SIZE / 2);
    sprintf(text + strlen(text), ":%d/%d:%d", place, neighbours, has_program ? *program : -1);
}

int main(int argc, char **argv)
{
    static char texts[RANKS_MAX][TEXT_SIZE];
    char text[TEXT_SIZE] = "";
    MPI_Request request;
    int sums[2];
    int rank;
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > RANKS_MAX)
        MPI_Abort(MPI_COMM_WORLD, 2);
    if (argc == 3)
        misbehave(argv[1], strtol(argv[2], NULL, 10) == rank);

    int terms[2] = {rank + 1, all_to_all_errors(rank, size)};
    MPI_Iallreduce(terms, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    await(&request);
    describe(rank, text);
    MPI_Igather(text, TEXT_SIZE, MPI_CHAR, texts, TEXT_SIZE, MPI_CHAR, 0, MPI_COMM_WORLD, &request);
    await(&request);
    if (rank == 0) {
        printf("sum %d errors %d", sums[0], sums[1]);
        for (int i = 0; i < size; i++)
            printf(" %s", texts[i]);
        printf("\n");
        fflush(stdout);
    }
    return MPI_Finalize();
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */
