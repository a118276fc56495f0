#include "shm/channel/events.h" /* SHIM */
