/* Which of Open MPI's ports were opened in this step.
 *
 * Its MPI_Comm_connect publishes "PORT:connect", and waits ten minutes for "PORT:accept", which
 * another step would publish elsewhere. A port starts with "JOB.RANK:", and so does the value of
 * such a name, for the side that publishes it. That tells the step's jobs from all others. */
#pragma once

#include "lib/util/hashmap.h"
#include "lib/wire/step_msg.h"

/* A zeroed one knows none. */
struct known_ports {
    struct hashmap jobs; /* by the hash of each name */
};

/* Learns from a PUBLISH. Returns false if it is an attempt to connect to another step. */
bool known_ports_admit(struct known_ports *k, const qt_call *publish);

void known_ports_add_parent(struct known_ports *k, const qt_call *spawn);
void known_ports_free(struct known_ports *k);
