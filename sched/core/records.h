#include "sched/core/model/records.h" /* SHIM */
