/* Times on a command line. Job specs take them too, so the parser lives with those. */
#pragma once

#include "sched/spec/duration.h"
