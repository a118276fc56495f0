#include "shm/base/clock.h" /* SHIM */
