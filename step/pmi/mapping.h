/* What the MPI servers tell ranks about where they run. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"
#include "lib/wire/step_msg.h"

enum {
    MAPPING_MAX = 1023
};

/* Sets OUT to PMI_process_mapping, "(vector,(FIRST_HOST,HOSTS,RANKS_EACH),...)". A list that would
 * pass MAPPING_MAX is cut to its period, which MPICH repeats. Returns false if that is too long as
 * well. */
bool mapping_format(const unsigned *host_of_rank, unsigned size, struct buf *out);

/* MPI_UNIVERSE_SIZE. */
unsigned mapping_universe(const qt_map *map);

/* The number of RANK's program. FIRST, if not NULL, receives that program's first rank. */
unsigned mapping_program(const qt_map *map, unsigned rank, unsigned *first);
