/* For pbs_admin. */
#pragma once

#include "plugin/common/install.h"

int pbs_install(const struct install_options *options, struct error *err);
int pbs_uninstall(const struct install_options *options, struct error *err);
