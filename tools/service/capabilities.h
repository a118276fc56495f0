/* The Linux capabilities of all the process's threads. */
#pragma once

#include <stdint.h>

/* Every thread gives up all but `kept`, which has a bit for each CAP_ number, and passes none on
 * to a program. It warns of a thread that does not. Only the main thread calls this. */
void capabilities_drop(uint64_t kept);
