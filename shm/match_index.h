#include "shm/match/match_index.h" /* SHIM */
