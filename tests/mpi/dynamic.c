/* usage: dynamic MODE [COUNT [HOW]]
 *
 *   spawn N [HOW]  spawns N copies twice over, and sums with them. With HOW, the last copy instead
 *                  aborts, crashes, sleeps, or exits with status 3 after MPI_Finalize.
 *   try N          the same, but goes on if the spawn fails
 *   multiple       spawns two programs, of which the second spawns one more
 *   names          publishes a port; a spawned copy looks it up and connects
 *   halves         the odd ranks connect to the even ones
 *   open, connect  accept at a port that is written to the file "port"; connect to that
 *   idle           only starts and ends
 *   session        sums over MPI_COMM_WORLD's ranks and over the even ones, without MPI_Init
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *self;

static int rank_in(MPI_Comm comm)
{
    int rank;

    MPI_Comm_rank(comm, &rank);
    return rank;
}

static int attribute(int key)
{
    int *value;
    int found;

    MPI_Comm_get_attr(MPI_COMM_WORLD, key, (void *)&value, &found);
    return found ? *value : -1;
}

static int sum_of_ranks(MPI_Comm comm)
{
    int own = rank_in(comm) + 1;
    int sum;

    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

/* Sums over both sides of OTHERS, and leaves them. */
static void meet(MPI_Comm others, int is_second, const char *what)
{
    MPI_Comm all;

    MPI_Intercomm_merge(others, is_second, &all);

    int sum = sum_of_ranks(all);
    if (rank_in(all) == 0)
        printf("%s sum %d\n", what, sum);
    fflush(stdout);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
}

static void spawn(int count, char *mode, char *how)
{
    MPI_Comm children;

    if (MPI_Comm_spawn(self, (char *[]){mode, "0", how, NULL}, count, MPI_INFO_NULL, 0,
                       MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE) == MPI_SUCCESS)
        meet(children, 0, "spawn");
    else
        puts("refused");
}

static void spawn_multiple(void)
{
    char **arguments[] = {(char *[]){"child", NULL}, (char *[]){"grandparent", NULL}};
    MPI_Comm children;

    MPI_Comm_spawn_multiple(2, (char *[]){self, self}, arguments, (int[]){1, 1},
                            (MPI_Info[]){MPI_INFO_NULL, MPI_INFO_NULL}, 0, MPI_COMM_WORLD,
                            &children, MPI_ERRCODES_IGNORE);
    meet(children, 0, "multiple");
}

static void be_child(MPI_Comm parent, const char *mode, const char *how)
{
    const char *host = getenv("QTETHER_HOST");
    int size;

    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("%s %d/%d program %d on %s\n", mode, rank_in(MPI_COMM_WORLD), size,
           attribute(MPI_APPNUM), host ? host : "?");
    fflush(stdout);
    if (how && rank_in(MPI_COMM_WORLD) == size - 1) {
        if (!strcmp(how, "abort"))
            MPI_Abort(MPI_COMM_WORLD, 17);
        if (!strcmp(how, "crash"))
            raise(SIGKILL);
    }
    if (how && strcmp(how, "exit") != 0)
        sleep(600);
    meet(parent, 1, "");
    if (strcmp(mode, "grandparent") != 0)
        return;
    MPI_Comm_spawn(self, (char *[]){"grandchild", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                   &parent, MPI_ERRCODES_IGNORE);
    meet(parent, 0, "nested");
}

static void serve_name(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm child;
    MPI_Comm client;

    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("ocean", MPI_INFO_NULL, port);
    MPI_Comm_spawn(self, (char *[]){"client", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &client);
    meet(client, 0, "accept");
    MPI_Comm_disconnect(&child);
    MPI_Unpublish_name("ocean", MPI_INFO_NULL, port);
    MPI_Close_port(port);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    puts(MPI_Lookup_name("ocean", MPI_INFO_NULL, port) == MPI_SUCCESS ? "kept" : "unpublished");
}

static void use_name(MPI_Comm parent)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm server;

    MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &server);
    meet(server, 1, "");
    MPI_Comm_disconnect(&parent);
}

static void join_halves(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    int rank = rank_in(MPI_COMM_WORLD);
    MPI_Comm half;
    MPI_Comm other;

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("even", MPI_INFO_NULL, port);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Lookup_name("even", MPI_INFO_NULL, port);
    (rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &other);
    meet(other, rank % 2, "halves");
    MPI_Comm_free(&half);
}

static void use_port_file(int opens)
{
    char port[MPI_MAX_PORT_NAME] = "";
    FILE *file = fopen("port", opens ? "w" : "r");
    MPI_Comm other;

    if (opens) {
        MPI_Open_port(MPI_INFO_NULL, port);
        fputs(port, file);
        fclose(file);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    } else {
        if (!fgets(port, sizeof port, file))
            MPI_Abort(MPI_COMM_WORLD, 2);
        fclose(file);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    }
    meet(other, !opens, "port");
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void sum_over(MPI_Group group, const char *name)
{
    MPI_Comm comm;

    MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);

    int sum = sum_of_ranks(comm);
    if (rank_in(comm) == 0)
        printf("%s sum %d\n", name, sum);
    MPI_Comm_free(&comm);
}

static int use_session(void)
{
    MPI_Session session;
    MPI_Group world;
    MPI_Group even;
    int rank;
    int size;
    int sets;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_rank(world, &rank);
    MPI_Group_size(world, &size);
    sum_over(world, "world");
    MPI_Group_range_incl(world, 1, (int[][3]){{0, size - 1, 2}}, &even);
    if (rank % 2 == 0)
        sum_over(even, "even");
    MPI_Group_free(&even);
    MPI_Group_free(&world);
    MPI_Session_finalize(&session);
    return sets < 2;
}
#else
static int use_session(void)
{
    fputs("this MPI has no sessions\n", stderr);
    return 2;
}
#endif

static void be_first(char *mode, int count, char *how)
{
    if (!strcmp(mode, "try"))
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (count && rank_in(MPI_COMM_WORLD) == 0)
        printf("universe %d\n", attribute(MPI_UNIVERSE_SIZE));
    for (int round = 0; count && round < (how ? 1 : 2); round++)
        spawn(count, "child", how);
    if (!strcmp(mode, "multiple"))
        spawn_multiple();
    if (!strcmp(mode, "names"))
        serve_name();
    if (!strcmp(mode, "halves"))
        join_halves();
    if (!strcmp(mode, "open") || !strcmp(mode, "connect"))
        use_port_file(!strcmp(mode, "open"));
}

int main(int argc, char **argv)
{
    char *mode = argv[1];
    char *how = argc > 3 ? argv[3] : NULL;
    MPI_Comm parent;

    self = argv[0];
    if (!strcmp(mode, "session"))
        return use_session();
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);

    int is_first = parent == MPI_COMM_NULL;
    if (is_first)
        be_first(mode, argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0, how);
    else if (!strcmp(mode, "client"))
        use_name(parent);
    else
        be_child(parent, mode, how);
    MPI_Finalize();
    return !is_first && how ? 3 : 0;
}
