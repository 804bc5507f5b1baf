/* qtether-topology cores|gpus
 *
 * Prints this host's topology, as hwloc sees it, for an agent. Each line is a word and then the
 * numbers of some CPUs:
 *
 *   cores   NUMA-NODE and the core's threads, for each core; neighbours follow each other
 *   gpus    ID and the CPUs beside the device. An ID is its place on the bus, or its UUID. */
#include <hwloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/error.h"

enum {
    VENDOR_NVIDIA = 0x10de,
    VENDOR_AMD = 0x1002,
    VENDOR_INTEL = 0x8086,
    CLASS_DISPLAY = 0x03,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_ACCELERATOR = 0x12
};

static void print_cpus(hwloc_const_cpuset_t cpus)
{
    for (int cpu = hwloc_bitmap_first(cpus); cpu >= 0; cpu = hwloc_bitmap_next(cpus, cpu))
        printf(" %d", cpu);
    putchar('\n');
}

static void print_cores(hwloc_topology_t t)
{
    int depth = hwloc_get_type_or_below_depth(t, HWLOC_OBJ_CORE);

    for (hwloc_obj_t core = NULL; (core = hwloc_get_next_obj_by_depth(t, depth, core));) {
        printf("%d", hwloc_bitmap_first(core->nodeset));
        print_cpus(core->cpuset);
    }
}

/* A server's own display adapter is of another maker, or Intel's plain VGA. */
static bool is_gpu(const struct hwloc_pcidev_attr_s *pci)
{
    unsigned base_class = pci->class_id >> 8;

    if (pci->vendor_id == VENDOR_INTEL)
        return pci->class_id == CLASS_OTHER_DISPLAY;
    return (pci->vendor_id == VENDOR_NVIDIA || pci->vendor_id == VENDOR_AMD) &&
           (base_class == CLASS_DISPLAY || base_class == CLASS_ACCELERATOR);
}

static uint64_t bus_address(hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;

    return (uint64_t)pci->domain << 24 | (unsigned)pci->bus << 16 | (unsigned)pci->dev << 8 |
           pci->func;
}

static void print_gpus(hwloc_topology_t t)
{
    for (hwloc_obj_t gpu = NULL; (gpu = hwloc_get_next_pcidev(t, gpu));) {
        unsigned place = 0;

        if (!is_gpu(&gpu->attr->pcidev))
            continue;
        for (hwloc_obj_t other = NULL; (other = hwloc_get_next_pcidev(t, other));)
            place += is_gpu(&other->attr->pcidev) && bus_address(other) < bus_address(gpu);
        printf("%u", place);
        print_cpus(hwloc_get_non_io_ancestor_obj(t, gpu)->cpuset);
    }
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(t, device));) {
        const char *uuid = hwloc_obj_get_info_by_name(device, "NVIDIAUUID");

        if (!uuid)
            continue;
        fputs(uuid, stdout);
        print_cpus(hwloc_get_non_io_ancestor_obj(t, device)->cpuset);
    }
}

int main(int argc, char **argv)
{
    bool gpus = argc == 2 && !strcmp(argv[1], "gpus");
    hwloc_topology_t t;

    if (!gpus && (argc != 2 || strcmp(argv[1], "cores") != 0)) {
        fputs("qtether-topology is started by qtether, and not by hand; see qtether(1)\n", stderr);
        return EXIT_USAGE;
    }
    /* The first calls on X servers and the second starts drivers. sysfs has all of the third's. */
    setenv("HWLOC_PLUGINS_BLACKLIST", "hwloc_gl,hwloc_opencl,hwloc_pci", 0);
    if (hwloc_topology_init(&t) < 0)
        return EXIT_QTETHER;
    if (gpus)
        hwloc_topology_set_io_types_filter(t, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);

    bool loaded = hwloc_topology_load(t) == 0;
    if (loaded)
        (gpus ? print_gpus : print_cores)(t);
    hwloc_topology_destroy(t);
    return loaded && fflush(stdout) == 0 ? 0 : EXIT_QTETHER;
}
