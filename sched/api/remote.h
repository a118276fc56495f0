#include "sched/api/api.h"     /* SHIM */
#define courier command_source /* SHIM */
