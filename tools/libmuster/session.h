/* What devices have learned of their server. */
#pragma once

#include "shm/device.h"
#include "tools/libmuster/muster.h"

struct muster_session {
	struct attribute_list attributes; /* its id is 0 until the server has sent it */
	bool clock_known;
	uint32_t clock_offset; /* the service clock less the caller's, in seconds */
};

static inline void session_hear_clock(struct muster_session *session, uint32_t clock, int64_t now)
{
	session->clock_known = true;
	session->clock_offset = clock - (uint32_t)(now / 1000);
}

/* For a request's header. */
static inline uint32_t session_clock(const struct muster_session *session, int64_t now)
{
	return session->clock_known ? (uint32_t)(now / 1000) + session->clock_offset : 0;
}
