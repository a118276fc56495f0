#include "sched/api/http/port.h" /* SHIM */
