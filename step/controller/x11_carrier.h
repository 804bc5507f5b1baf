/* --x11. A child of ours, with a connection of its own to the job, starts the far end of
 * qtether-forward on each of the step's hosts and is the near end of them all. */
#pragma once

#include "ssh/x11_display.h"
#include "step/controller/spec.h"

struct x11_carrier {
    pid_t pid;   /* 0 if there is none */
    int control; /* it ends when this does */
};

/* Returns when every host has a display. Appends to VALUES the DISPLAY and XAUTHORITY of each host
 * of the job, which are empty if the step is not there. It forks, so it comes before any thread. */
int x11_carrier_start(struct x11_carrier *c, const struct step_spec *spec,
                      const struct x11_display *display, struct strv *values, struct error *err);

/* Waits until the hosts' displays are gone, or a few seconds. */
void x11_carrier_stop(struct x11_carrier *c);
