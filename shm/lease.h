#include "shm/types/lease.h" /* SHIM */
