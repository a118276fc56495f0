#include "shm/plan/plan.h" /* SHIM */
