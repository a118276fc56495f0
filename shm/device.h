#include "shm/types/device.h" /* SHIM */
