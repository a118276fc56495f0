#include "sched/base/pqueue.h" /* SHIM */
