#include "shm/plan/listing.h" /* SHIM */
