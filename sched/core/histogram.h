#include "sched/base/histogram.h" /* SHIM */
