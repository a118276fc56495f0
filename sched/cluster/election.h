#include "sched/cluster/membership/election.h" /* SHIM */
