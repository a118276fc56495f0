#include "sched/cluster/membership/move.h" /* SHIM */
