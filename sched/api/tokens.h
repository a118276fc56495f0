#include "sched/api/http/tokens.h" /* SHIM */
