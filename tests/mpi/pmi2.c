/* A client of Slurm's libpmi2. Each rank prints what it has learnt of the next one and of its host,
 * and the first spawns one copy, which looks up a name. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) ((call) == PMI2_SUCCESS ? (void)0 : fail(#call))

static void fail(const char *call)
{
    fprintf(stderr, "%s failed\n", call);
    exit(1);
}

static void be_spawned(void)
{
    char gift[PMI2_MAX_VALLEN];
    char port[PMI2_MAX_VALLEN];
    int len;

    CHECK(PMI2_KVS_Get(NULL, PMI2_ID_NULL, "gift", gift, sizeof gift, &len));
    CHECK(PMI2_Nameserv_lookup("service", NULL, port, sizeof port));
    printf("spawned with %s, found %s\n", gift, port);
}

static void spawn(const char *program)
{
    MPID_Info gift = {.key = "gift", .value = "a;b"};
    const MPID_Info *preput[] = {&gift};
    char job[PMI2_MAX_VALLEN];
    int errors[1];

    CHECK(PMI2_Nameserv_publish("service", NULL, "port"));
    CHECK(PMI2_Job_Spawn(1, &program, (int[]){0}, (const char **[]){NULL}, (int[]){1}, (int[]){0},
                         (const MPID_Info *[]){NULL}, 1, preput, job, sizeof job, errors));
}

static void exchange(int rank, int size)
{
    char key[PMI2_MAX_KEYLEN];
    char job[PMI2_MAX_VALLEN], value[PMI2_MAX_VALLEN], host[PMI2_MAX_VALLEN];
    char mapping[PMI2_MAX_VALLEN];
    const char *local_rank = getenv("QTETHER_LOCAL_RANK");
    int found;

    CHECK(PMI2_Job_GetId(job, sizeof job));
    snprintf(key, sizeof key, "k%d", rank);
    snprintf(value, sizeof value, "v=%d;", rank);
    CHECK(PMI2_KVS_Put(key, value));
    CHECK(PMI2_KVS_Fence());
    snprintf(key, sizeof key, "k%d", (rank + 1) % size);
    CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &found));
    if (local_rank && *local_rank == '0')
        CHECK(PMI2_Info_PutNodeAttr("first", getenv("QTETHER_RANK")));
    CHECK(PMI2_Info_GetNodeAttr("first", host, sizeof host, &found, 1));
    CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", mapping, sizeof mapping, &found));
    printf("%d/%d next %s first %s %s\n", rank, size, value, host, mapping);
}

int main(int argc, char **argv)
{
    int spawned, size, rank, program;

    (void)argc;
    CHECK(PMI2_Init(&spawned, &size, &rank, &program));
    if (spawned)
        be_spawned();
    else
        exchange(rank, size);
    if (!spawned && rank == 0)
        spawn(argv[0]);
    CHECK(PMI2_Finalize());
    return 0;
}
