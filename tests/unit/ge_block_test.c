/* What a block asks of Grid Engine, on sites that count GPUs and memory in different ways. */
#include <string.h>

#include "plugin/gridengine/submit/ge_block_layout.h"
#include "tests/unit/unit.h"

#define GIB (1ULL << 30)
#define PE(name, rule) "pe_name " name "\nallocation_rule " rule "\ncontrol_slaves TRUE\n"
#define OPEN PE("unused", "$round_robin") PE("rr", "$round_robin") PE("fill", "$fill_up")
#define ALL OPEN PE("smp", "$pe_slots")
#define GPU(type, counting) "gpu g " type " <= YES " counting " 0 0\n"
#define MEMORY(name, counting, usual) name " x" name " MEMORY <= YES " counting " " usual " 0\n"

static const struct block_case {
    const char *cluster;
    struct block_need need;
    unsigned tasks;
    const char *wanted;
    char *given, *by_default;
} cases[] = {
    {ALL, {1, 1, 0, 0, 0}, 8, .wanted = "-pe rr 8"},
    {ALL, {1, 1, 0, 0, 0}, 1, .wanted = ""},
    {ALL, {1, 4, 0, 0, 0}, 2, .wanted = "-pe smp 8"},
    {OPEN, {1, 4, 0, 0, 0}, 2, .wanted = "-pe fill 8"},
    {ALL PE("eight", "8"), {5, 3, 0, 0, 0}, 1, .wanted = "-pe eight 24"},

    {GPU("INT", "YES") ALL, {1, 4, 1, 0, 0}, 2, .wanted = "-pe smp 8 -hard -l gpu=0.25"},
    {GPU("RSMAP", "YES") ALL, {1, 2, 1, 0, 0}, 1, .wanted = "-pe smp 2 -hard -l gpu=1"},
    {GPU("INT", "JOB") ALL, {2, 1, 1, 0, 0}, 2, .wanted = "-pe smp 4 -hard -l gpu=4"},
    {GPU("INT", "HOST") PE("four", "4"), {4, 2, 1, 0, 0}, 1, .wanted = "-pe four 8 -hard -l gpu=2"},
    {GPU("BOOL", "NO"), {1, 1, 2, 0, 0}, 1, .wanted = "-hard -l gpu=true"},
    {GPU("INT", "YES"), {1, 1, 2, 0, 0}, 1, .wanted = "", .given = "g=3"},
    {ALL, {1, 1, 1, 0, 0}, 1, .wanted = "the cluster has no resource 'gpu'"},

    {MEMORY("h_vmem", "NO", "0"), {1, 1, 0, 4 * GIB, 0}, 1, .wanted = ""},
    {MEMORY("h_vmem", "YES", "0") ALL,
     {1, 4, 0, 8 * GIB, 0},
     1,
     .wanted = "-pe smp 4 -hard -l h_vmem=4096M"},
    {MEMORY("h_vmem", "YES", "6G"), {1, 1, 0, GIB, 0}, 1, .wanted = "-hard -l h_vmem=6144M"},
    {MEMORY("h_vmem", "NO", "0"),
     {1, 1, 0, 4 * GIB, 0},
     1,
     .wanted = "-hard -l h_vmem=8192M",
     .by_default = "h_vmem=2G"},
    {MEMORY("h_vmem", "NO", "0") "qname a\nh_vmem 2G,[n1=16G],[n2=64G]\n",
     {1, 1, 0, 4 * GIB, 0},
     1,
     .wanted = "-hard -l h_vmem=16384M"},
    {MEMORY("mem_free", "JOB", "0") ALL,
     {2, 1, 0, 5 * GIB, 0},
     1,
     .wanted = "-pe rr 2 -hard -l mem_free=10880M"},
    {MEMORY("mem_free", "YES", "0"), {1, 1, 0, GIB, 0}, 1, .wanted = "", .given = "xmem_free=1G"},
};

START_TEST(the_best_block_asks_for_what_its_tasks_need)
{
    const struct block_case *c = &cases[_i];
    const struct block_wish wish = {.args = (char *[]){NULL}, .gpu_resource = "gpu"};
    struct ge_block_site site = {.wish = &wish, .need = &c->need};
    char *text =
        xasprintf("#name shortcut\n%sqname q\npe_list rr fill smp four eight\n", c->cluster);
    struct block_request r = {.time_ms = 60000};
    struct ge_block_size *sizes;
    struct buf words = {0};
    struct error err;

    ge_cluster_parse(&site.cluster, text);
    strv_add_all(&site.given.resources, (char *[]){c->given, NULL});
    strv_add_all(&site.defaults.resources, (char *[]){c->by_default, NULL});
    if (ge_block_candidates(&site, c->tasks, &sizes, &err)) {
        ck_assert_int_eq(ge_block_lay_out(&site, sizes, &r, &err), 0);
        ck_assert_uint_eq(block_request_room(&r, &c->need), c->tasks);
    } else {
        buf_add(&words, err.text, strcspn(err.text, ";"));
    }
    for (size_t i = 0; i < r.args.count; i++)
        buf_printf(&words, "%s%s", i ? " " : "", r.args.v[i]);
    ck_assert_str_eq(buf_str(&words), c->wanted);
    buf_free(&words);
    block_request_free(&r);
    ge_block_site_free(&site);
    free(sizes);
    free(text);
}
END_TEST

SUITE(ge_block)
{
    tcase_add_loop_test(tc, the_best_block_asks_for_what_its_tasks_need, 0, COUNT_OF(cases));
}
