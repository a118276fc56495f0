#include "sched/spec/duration.h" /* SHIM */
