/* Which CPUs and GPUs ranks get, on made-up hosts. */
#include "node/agent/binding.h"

#include "lib/job/device_list.h"
#include "plugin/gridengine/start/ge_devices.h"
#include "step/controller/job_devices.h"
#include "tests/unit/unit.h"

/* Two NUMA nodes of three cores of two threads, numbered across the nodes first. */
static const char cores[] = "0 0 6\n0 2 8\n0 4 10\n1 1 7\n1 3 9\n1 5 11\n";
static const char gpus[] = "0 1 3 5 7 9 11\n1 0 2 4 6 8 10\nGPU-b 0 2 4 6 8 10\n";

static cpu_set_t set_of(unsigned bits)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (unsigned cpu = 0; cpu < 12; cpu++)
        if (bits >> cpu & 1)
            CPU_SET(cpu, &cpus);
    return cpus;
}

static struct core_map divided(unsigned granted, unsigned slots)
{
    cpu_set_t cpus = set_of(granted);
    struct core_map m;

    binding_divide(&m, cores, &cpus, slots);
    return m;
}

/* Returns a bit for each CPU. */
static unsigned take(struct core_map *m, unsigned step, unsigned count, unsigned within,
                     const char *devices)
{
    cpu_set_t allowed = set_of(within);
    cpu_set_t near;
    struct binding b;
    unsigned bits = 0;

    binding_find_near(gpus, devices, &near);
    binding_take(m, step, count, &allowed, &near, &b);
    for (unsigned cpu = 0; cpu < 12; cpu++)
        bits |= CPU_ISSET(cpu, &b.cpus) ? 1U << cpu : 0;
    return bits;
}

START_TEST(only_cores_that_are_the_jobs_alone_are_divided)
{
    static const unsigned cases[][3] = {
        {0xfff, 6, 0x041},  /* a slot is a core */
        {0xfff, 12, 0x001}, /* a slot is a thread */
        {0xaaa, 3, 0x082},  /* the scheduler gave us one node */
        {0xfff, 3, 0},      /* others may have the rest */
        {0xfff, 24, 0},
    };
    struct core_map m = divided(cases[_i][0], cases[_i][1]);

    ck_assert_uint_eq(take(&m, 1, 1, 0xfff, ""), cases[_i][2]);
    free(m.units);
}
END_TEST

START_TEST(a_rank_keeps_to_one_numa_node_while_it_can)
{
    struct core_map m = divided(0xfff, 6);

    ck_assert_uint_eq(take(&m, 1, 2, 0xfff, ""), 0x145);
    ck_assert_uint_eq(take(&m, 1, 2, 0xfff, ""), 0x28a);
    ck_assert_uint_eq(take(&m, 2, 2, 0xfff, ""), 0xc30);
    binding_give_back(&m, &(struct binding){set_of(0x28a)});
    ck_assert_uint_eq(take(&m, 3, 1, 0xfff, ""), 0x082);
    free(m.units);
}
END_TEST

START_TEST(a_rank_lies_beside_its_device_or_inside_its_parent)
{
    struct core_map m = divided(0xfff, 6);

    ck_assert_uint_eq(take(&m, 1, 3, 0xfff, "0"), 0xaaa);
    ck_assert_uint_eq(take(&m, 1, 1, 0xfff, "GPU-b"), 0x041);
    ck_assert_uint_eq(take(&m, 1, 1, 0xfff, "0"), 0x104); /* none is left there */
    ck_assert_uint_eq(take(&m, 2, 1, 0xaaa, ""), 0x082);
    ck_assert_uint_eq(take(&m, 2, 2, 0xaaa, ""), 0xa28);
    free(m.units);
}
END_TEST

START_TEST(device_lists_read_as_schedulers_write_them)
{
    static const char *const cases[][2] = {
        {"0,1", "0,1"},        {" GPU4 gpu5 ", "4,5"}, {"GPU-a1\\,MIG-b2", "GPU-a1,MIG-b2"},
        {"1 1 2", "1,2"},      {"0,-1,2", "0"},        {"NoDevFiles", ""},
        {"/dev/nvidia3", "3"},
    };
    struct buf list = {0};

    device_list_read(cases[_i][0], &list);
    ck_assert_str_eq(buf_str(&list), cases[_i][1]);
    buf_free(&list);
}
END_TEST

#define GRANT(name, ids, host)                                                                     \
    "<element><GRU_type>2</GRU_type><GRU_name>" name "</GRU_name><GRU_resource_map_list>" ids      \
    "</GRU_resource_map_list><GRU_host>" host "</GRU_host></element>"
#define ID(id) "<element><RESL_value>" id "</RESL_value><RESL_amount>1</RESL_amount></element>"

/* As Open Cluster Scheduler 9.1.4 answers, without the elements that are not read. It had told both
 * hosts SGE_HGR_gpu=GPU4 GPU5. */
static const char answer[] =
    "<JB_ja_tasks><element><JAT_task_number>1</JAT_task_number><JAT_granted_resources_list>" GRANT(
        "gpu", ID("2"),
        "n1") "</JAT_granted_resources_list></element><element><JAT_task_number>2</JAT_task_number>"
              "<JAT_granted_resources_list>" GRANT("gpu", ID("0") ID("1"),
                                                   "n1.example.org") GRANT("port", ID("80"), "n3")
                  GRANT("gpu", ID("GPU4") ID("GPU5"),
                        "n2") "</JAT_granted_resources_list></element></JB_ja_tasks><JB_env_list>"
                              "<job_sublist><VA_variable>EMPTY</VA_variable></job_sublist>"
                              "<job_sublist><VA_variable>FOO</VA_variable><VA_value>bar</"
                              "VA_value></job_sublist></JB_env_list>";

/* The list, or the error. */
static void assert_judged(const char *host, const char *own, const json_t *masters, unsigned hosts,
                          const char *expected)
{
    json_t *said = json_loads(own, 0, NULL);
    struct buf list = {0};
    struct error err;

    ck_assert_ptr_nonnull(said);

    int result = job_devices_judge(host, said, masters, hosts, &list, &err);
    ck_assert_str_eq(result < 0 ? err.text : buf_str(&list), expected);
    buf_free(&list);
    json_decref(said);
}

START_TEST(a_host_gets_only_devices_that_are_shown_to_be_its_own)
{
    static const char told[] =
        "{\"name\":\"SGE_HGR_gpu\",\"value\":\"GPU4 GPU5\",\"may_be_anothers\":true}";
    json_t *record = json_object();
    struct buf submitted = {0};

    ge_devices_parse(answer, "7.2", "gpu", record, &submitted);
    ck_assert_str_eq(buf_str(&submitted), "EMPTY=\nFOO=bar\n");

    json_t *asked = json_pack("{s:o}", "record", record);
    json_t *unasked = json_pack("{s:s}", "unasked", "denied");
    json_t *unmapped = json_pack("{s:s}", "submitted", "A=1\n");

    assert_judged("n1", told, asked, 3, "0,1");
    assert_judged("n2", told, asked, 3, "4,5");
    assert_judged("n3", told, asked, 3, "");
    assert_judged("n1", told, unasked, 3,
                  "n1: SGE_HGR_gpu may be another host's, and the scheduler gave no record of each "
                  "host's: denied");
    assert_judged("n1", told, unmapped, 1, "4,5");
    assert_judged("n1", "{\"name\":\"A\",\"value\":\"1\"}", unmapped, 2,
                  "n1: A came with the job, by qsub -v or -V, and is no grant");
    assert_judged("n1", "{\"name\":\"A\",\"value\":\"1\"}", unasked, 2,
                  "n1: A may have come with the job, and the scheduler did not say: denied");
    assert_judged("n1", "{\"name\":\"A\",\"value\":\"1\",\"is_certain\":true}", unasked, 2, "1");
    json_decref(unmapped);
    json_decref(unasked);
    json_decref(asked);
    buf_free(&submitted);
}
END_TEST

SUITE(binding)
{
    tcase_add_loop_test(tc, only_cores_that_are_the_jobs_alone_are_divided, 0, 5);
    tcase_add_test(tc, a_rank_keeps_to_one_numa_node_while_it_can);
    tcase_add_test(tc, a_rank_lies_beside_its_device_or_inside_its_parent);
    tcase_add_loop_test(tc, device_lists_read_as_schedulers_write_them, 0, 7);
    tcase_add_test(tc, a_host_gets_only_devices_that_are_shown_to_be_its_own);
}
