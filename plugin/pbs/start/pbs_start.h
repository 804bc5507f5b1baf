#pragma once

#include "plugin/common/starter.h"

extern const struct starter tm_starter;
