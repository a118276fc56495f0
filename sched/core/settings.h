#include "sched/config/settings.h" /* SHIM */
