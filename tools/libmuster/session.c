#include "tools/libmuster/session.h"

#include <stdlib.h>

const char *muster_version(void)
{
	return MUSTER_VERSION;
}

struct muster_session *muster_session_new(void)
{
	return calloc(1, sizeof(struct muster_session));
}

void muster_session_free(struct muster_session *session)
{
	free(session);
}

const char *muster_session_attribute(const struct muster_session *session, size_t position)
{
	return position < session->attributes.count ? session->attributes.names[position] : NULL;
}
