#include "sched/core/core.h" /* SHIM */
#include "sched/view/view.h" /* SHIM */
