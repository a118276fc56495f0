#include "shm/types/fleet_keys.h" /* SHIM */
