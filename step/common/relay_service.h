/* An inner node of a fanout: it starts the helpers below this host, passes step messages down to
 * them, and theirs up. It comes first in a table, so that they need not wait for this host. */
#pragma once

#include "step/common/step_helper.h"

extern const struct step_service relay_service;
