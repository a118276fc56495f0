/* What devices have learned of their server. */
#pragma once

#include "shm/device.h"
#include "tools/libmuster/muster.h"

struct muster_session {
	struct attribute_list attributes; /* its id is 0 until the server has sent it */
	uint32_t clock;                   /* of the latest reply, or 0 */
};
