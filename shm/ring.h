#include "shm/channel/ring.h" /* SHIM */
