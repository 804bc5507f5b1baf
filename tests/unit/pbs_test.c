#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/paths.h"
#include "pe/resources.h"
#include "plugin/pbs/nodefile.h"
#include "plugin/pbs/pbs_mpienv.h"
#include "plugin/pbs/start/chunk_cpus.h"
#include "plugin/scheduler.h"
#include "tests/unit/unit.h"

static struct error err;

/* WANTED has NAME:SLOTS@NODE_ID for each host. */
static const struct {
    const char *text, *wanted;
    enum placement_rule rule;
} node_files[] = {
    {"a\na\nb\nb\n", "a:2@0 b:2@2 ", PLACE_FILL_UP},
    {"a\nb\nc\n", "a:1@0 b:1@1 c:1@2 ", PLACE_FILL_UP},
    {"a\nb\na\nb\n", "a:2@0 b:2@1 ", PLACE_ROUND_ROBIN},
    {"a\na\nb\na\nc\n", "a:3@0 b:1@2 c:1@4 ", PLACE_FILL_UP},
    {"28\n28\nnode2-ib.example.org\n", "28:2@0 node2-ib.example.org:1@2 ", PLACE_FILL_UP},
    {"\357\273\277a\r\nA\r\n\r\n\tb \r\nb", "a:2@0 b:2@2 ", PLACE_FILL_UP},
    {"a\ra\rb\rb\r", "a:2@0 b:2@2 ", PLACE_FILL_UP},
    {"", "", PLACE_FILL_UP},
};

START_TEST(node_files_give_hosts_slots_and_node_ids)
{
    const char *text = node_files[_i].text;
    struct nodefile *nf = nodefile_parse(text, strlen(text), "nodes", &err);
    struct buf found = {0};

    ck_assert_msg(nf, "%s", err.text);
    for (unsigned i = 0; i < allocation_hosts(nodefile_hosts(nf)); i++)
        buf_printf(&found, "%s:%u@%u ", allocation_name(nodefile_hosts(nf), i),
                   allocation_slots(nodefile_hosts(nf), i), nodefile_node_id(nf, i));
    ck_assert_str_eq(buf_str(&found), node_files[_i].wanted);
    ck_assert_int_eq(nodefile_rule(nf), node_files[_i].rule);
    buf_free(&found);
    nodefile_destroy(nf);
}
END_TEST

/* WANTED has each host's CPUs. */
static const struct {
    const char *select, *text, *wanted;
} chunks[] = {
    {"2:ncpus=4:mpiprocs=2", "a\na\nb\nb\n", "4 4 "},
    {"3:ncpus=4:mem=1gb", "a\nb\na\n", "8 4 "},
    {"1:ncpus=8:mpiprocs=0+ncpus=3+1:ncpus=0+2:host=b", "a\nb\nb\n", "3 2 "},
    {"1:ncpus=1:mpiprocs=3", "a\na\na\n", "3 "},
    {"2:ncpus=4", "a\na\nb\nb\n", "2 2 "},
    {"3:ncpus=4", "a\nb\n", "1 1 "},
    {"1:ncpus=4:mpiprocs=2", "a\nb\n", "1 1 "},
    {"1000000000:ncpus=4:mpiprocs=1000000000", "a\n", "1 "},
    {"0:?", "a\n", "1 "},
};

START_TEST(chunks_give_their_cpus_only_if_they_match_the_node_file)
{
    struct nodefile *nf = nodefile_parse(chunks[_i].text, strlen(chunks[_i].text), "nodes", &err);
    const struct allocation *hosts = nodefile_hosts(nf);
    struct allocation *a = allocation_create();
    struct buf found = {0};

    for (unsigned i = 0; i < allocation_hosts(hosts); i++)
        allocation_add(a, allocation_name(hosts, i), allocation_slots(hosts, i), &err);
    chunk_cpus_add(chunks[_i].select, nf, a);
    for (unsigned i = 0; i < allocation_hosts(a); i++)
        buf_printf(&found, "%u ", allocation_cpus(a, i));
    ck_assert_str_eq(buf_str(&found), chunks[_i].wanted);
    buf_free(&found);
    allocation_destroy(a);
    nodefile_destroy(nf);
}
END_TEST

START_TEST(a_rank_takes_a_place_however_many_cpus_are_free)
{
    struct resources *r = resources_create(1);
    struct plan one = {.ranks = 1, .slots_each = 1, .limits = (unsigned[]){2}};
    struct resource_share shares[3] = {0};

    resources_add(r, RESOURCE_SLOTS, 0, 8);
    resources_add(r, RESOURCE_PLACES, 0, 2);
    ck_assert(resources_take(r, &one, NULL, &shares[0]) &&
              resources_take(r, &one, NULL, &shares[1]));
    ck_assert(!resources_take(r, &one, NULL, &shares[2]));
    resources_give_back(r, &one, &shares[0]);
    ck_assert(resources_take(r, &one, NULL, &shares[2]));
    resources_give_back(r, &one, &shares[1]);
    resources_give_back(r, &one, &shares[2]);
    resources_destroy(r);
}
END_TEST

START_TEST(a_large_node_file_keeps_its_ids)
{
    struct buf text = {0};

    for (unsigned i = 0; i < 3 * 5000; i++)
        buf_printf(&text, "n%u\n", i / 3);

    struct nodefile *nf = nodefile_parse(text.data, text.len, "nodes", &err);
    for (unsigned host = 0; host < 5000; host += 7)
        ck_assert_uint_eq(nodefile_node_id(nf, host), 3 * host);
    nodefile_destroy(nf);
    buf_free(&text);
}
END_TEST

START_TEST(a_bad_node_file_gives_the_line_and_what_was_expected)
{
    ck_assert(!nodefile_parse("a\nb slots=2\n", 12, "nodes", &err));
    ck_assert_str_eq(err.text, "nodes:2: expected a host name alone, found \"slots=2\" after it");
    ck_assert(!nodefile_parse("a\n\n$(b)\n", 8, "nodes", &err));
    ck_assert_str_eq(err.text, "nodes:3: expected a host name, which cannot hold '$'");
    ck_assert(!nodefile_parse("a\0b\n", 4, "nodes", &err));
    ck_assert_str_eq(err.text, "nodes:1: expected text, found a NUL byte");
}
END_TEST

static void enter_pbs_job(void)
{
    setenv("PBS_JOBID", "43104[16].hn1", 1);
    setenv("PBS_JOBCOOKIE", "0DAF", 1);
    setenv("PBS_NODENUM", "0", 1);
}

static enum scheduler_kind scheduler_found(void)
{
    struct job job;

    ck_assert(job_from_environment(&job));
    return job.scheduler;
}

START_TEST(only_the_first_host_of_a_pbs_job_may_lead)
{
    struct job job;

    clearenv();
    enter_pbs_job();
    ck_assert(job_from_environment(&job) && job.scheduler == SCHEDULER_PBS && job.may_lead);
    ck_assert_str_eq(job.id, "43104[16].hn1");
    setenv("PBS_NODENUM", "2", 1);
    ck_assert(job_from_environment(&job) && !job.may_lead);
    unsetenv("PBS_JOBCOOKIE");
    ck_assert(!job_from_environment(&job));
}
END_TEST

static void write_group(const char *path, gid_t group)
{
    FILE *file = fopen(path, "w");

    ck_assert(file);
    fprintf(file, "%u\n", (unsigned)group);
    fclose(file);
}

/* Both jobs are running on this host, so the files of both exist. */
START_TEST(variables_from_the_other_scheduler_are_seen_through)
{
    char spool[] = "/tmp/qtether-test.XXXXXX";

    ck_assert(mkdtemp(spool));

    char *tmpdir = xasprintf("%s/42.1.all.q", spool);
    char *group_file = xasprintf("%s/addgrpid", spool);
    mkdir(tmpdir, 0700);
    write_group(group_file, 3999999999U);
    clearenv();
    enter_pbs_job();
    setenv("JOB_ID", "42", 1);
    setenv("SGE_JOB_SPOOL_DIR", spool, 1);

    setenv("TMPDIR", spool, 1);
    ck_assert_int_eq(scheduler_found(), SCHEDULER_PBS);
    setenv("TMPDIR", tmpdir, 1);
    ck_assert_int_eq(scheduler_found(), SCHEDULER_GRIDENGINE);

    /* The script has chosen a TMPDIR of its own. */
    setenv("TMPDIR", spool, 1);
    ck_assert(getegid() || setegid(1) == 0); /* 0 stands for no group */
    write_group(group_file, getegid());
    ck_assert_int_eq(scheduler_found(), SCHEDULER_GRIDENGINE);

    unlink(group_file);
    rmdir(tmpdir);
    rmdir(spool);
    free(group_file);
    free(tmpdir);
}
END_TEST

static void expect_hostfile(const char *variable, const char *wanted)
{
    struct strv added = {0};

    pbs_mpienv_add((char *[]){(char *)variable, NULL}, "/pbs/aux/7.s", NULL, &added);
    ck_assert_pstr_eq(strv_get(added.v, MPIENV_OPEN_MPI_HOSTFILE), wanted);
    strv_free(&added);
}

START_TEST(open_mpi_gets_this_jobs_node_file_unless_the_user_has_chosen)
{
    expect_hostfile(NULL, "/pbs/aux/7.s");
    expect_hostfile("OMPI_MCA_plm_rsh_agent=" PATH_RSH, "/pbs/aux/7.s");
    expect_hostfile(MPIENV_OPEN_MPI_HOSTFILE "=/pbs/aux/6.s", "/pbs/aux/7.s");
    expect_hostfile(MPIENV_OPEN_MPI_HOSTFILE "=/pbs/qtether/6.s.qthosts", "/pbs/aux/7.s");
    expect_hostfile(MPIENV_OPEN_MPI_HOSTFILE "=/home/u/hosts", NULL);
    expect_hostfile("OMPI_MCA_plm_rsh_agent=" PATH_RSH ":ssh:rsh", "/pbs/aux/7.s");
    expect_hostfile("OMPI_MCA_plm_rsh_agent=ssh", NULL);
}
END_TEST

SUITE(pbs)
{
    tcase_add_loop_test(tc, node_files_give_hosts_slots_and_node_ids, 0, COUNT_OF(node_files));
    tcase_add_loop_test(tc, chunks_give_their_cpus_only_if_they_match_the_node_file, 0,
                        COUNT_OF(chunks));
    tcase_add_test(tc, a_rank_takes_a_place_however_many_cpus_are_free);
    tcase_add_test(tc, a_large_node_file_keeps_its_ids);
    tcase_add_test(tc, a_bad_node_file_gives_the_line_and_what_was_expected);
    tcase_add_test(tc, only_the_first_host_of_a_pbs_job_may_lead);
    tcase_add_test(tc, variables_from_the_other_scheduler_are_seen_through);
    tcase_add_test(tc, open_mpi_gets_this_jobs_node_file_unless_the_user_has_chosen);
}
