#include "sched/cluster/membership/membership.h" /* SHIM */
