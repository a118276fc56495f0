#include "shm/types/constraint_code.h" /* SHIM */
