#include "sched/base/expiring_set.h" /* SHIM */
