#include "sched/core/place/binder.h" /* SHIM */
