#include "sched/api/http/tls.h" /* SHIM */
