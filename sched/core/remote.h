#include "sched/core/core.h" /* SHIM */
