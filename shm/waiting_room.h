#include "shm/room/waiting_room.h" /* SHIM */
