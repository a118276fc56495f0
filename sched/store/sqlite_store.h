#include "sched/store/sqlite/sqlite_store.h" /* SHIM */
