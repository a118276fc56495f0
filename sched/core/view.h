#include "sched/view/view.h" /* SHIM */
