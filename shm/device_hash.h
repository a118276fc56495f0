#include "shm/base/device_hash.h" /* SHIM */
