/* The requests that start a step's ranks. */
#pragma once

#include "step/controller/spec.h"

/* Sends one LAUNCH for each program that has ranks on HOST. BY_RANK has the step's tasks. COPIES is
 * the host's directory for --bcast, or NULL. WANTS_INPUT says which ranks read our stdin. */
int launch_host(const struct step_spec *spec, const struct layout_host *host,
                struct remote_task *const *by_rank, const char *copies,
                bool (*wants_input)(void *arg, unsigned rank), void *arg, struct error *err);
