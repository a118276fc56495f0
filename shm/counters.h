#include "shm/base/counters.h" /* SHIM */
