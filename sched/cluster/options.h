#include "sched/cluster/membership/options.h" /* SHIM */
