#include "tests/system/seams.h"

#include <poll.h>

/* The calls carry no context. */
static struct world *current;

void seams_attach(struct world *world)
{
	current = world;
}

/* Gives the replacement its original's type, so that the compiler sees when that changes. */
#define WRAPS(name) __typeof__(name) __wrap_##name
#define UNUSED G_GNUC_UNUSED

WRAPS(shm_now);
int64_t __wrap_shm_now(const struct shm *shm UNUSED)
{
	return server_now(current);
}

WRAPS(shm_set_clock);
void __wrap_shm_set_clock(struct shm *shm UNUSED, int64_t now)
{
	current->server.clock_offset = now - current->now;
}

WRAPS(g_usleep);
void __wrap_g_usleep(gulong microseconds UNUSED)
{
}

/* Every nap is interrupted, so control_run() takes one turn. */
WRAPS(ppoll);
int __wrap_ppoll(struct pollfd *watched, nfds_t count UNUSED, const struct timespec *length UNUSED,
                 const sigset_t *mask UNUSED)
{
	watched[0].revents = POLLIN;
	return 1;
}

void __wrap_randombytes_buf(void *bytes, size_t size);
void __wrap_randombytes_buf(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = draw(current, 256);
}

/* Only to learn of the core, which the loop keeps to itself. */
__typeof__(core_start) __real_core_start;
WRAPS(core_start);
bool __wrap_core_start(struct core *core, GError **error)
{
	current->server.core = core;
	return __real_core_start(core, error);
}

WRAPS(api_act);
void __wrap_api_act(struct api *api UNUSED)
{
	owner_act(current);
}

/* From here on owners and devices are told of what was decided. */
WRAPS(api_respond);
void __wrap_api_respond(struct api *api UNUSED, bool changed UNUSED)
{
	audit_server(current);
}

WRAPS(api_collect);
void __wrap_api_collect(struct api *api UNUSED)
{
}

WRAPS(api_respond_in_trouble);
void __wrap_api_respond_in_trouble(struct api *api UNUSED)
{
}

WRAPS(api_wake_descriptor);
int __wrap_api_wake_descriptor(const struct api *api UNUSED)
{
	return -1;
}
