#include "shm/memory/region.h" /* SHIM */
