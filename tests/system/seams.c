#include "tests/system/seams.h"

#include <poll.h>

#include "sched/committer.h"
#include "sched/core/state.h"

/* The calls carry no context. */
static struct world *current;
static bool has_responses;

void seams_attach(struct world *world)
{
	current = world;
}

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

/* Naps are interrupted, so control_run() takes one turn. One of no length mostly is not. */
WRAPS(ppoll);
int __wrap_ppoll(struct pollfd *watched, nfds_t count UNUSED, const struct timespec *length,
                 const sigset_t *mask UNUSED)
{
	bool goes_on = length->tv_nsec == 0 && !current->disk.behind && !current->server.is_dead &&
	               !mishap(current, 3);

	watched[0].revents = goes_on ? 0 : POLLIN;
	return !goes_on;
}

void __wrap_randombytes_buf(void *bytes, size_t size);
void __wrap_randombytes_buf(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = draw(current, 256);
}

/* Only to learn of the turn, which the loop keeps to itself. */
WRAPS(turn_start);
bool __wrap_turn_start(struct turn *turn, GError **error)
{
	static const size_t limits[] = {1, 3, COMMIT_EVENTS_MAX, COMMIT_EVENTS_MAX};

	current->server.turn = turn;
	current->server.core = turn->core;
	turn->events_max = DRAW_FROM(current, limits);
	slices_draw(current);
	core_keep_old_format(turn->core, current->keeps_old_format);
	return __real_turn_start(turn, error);
}

/* A paused tick is inside one of these. */
#define MARKS_STAGE(name, type, task)                        \
	WRAPS(name);                                         \
	void __wrap_##name(struct type *layer)               \
	{                                                    \
		current->server.tick_stages ^= 1U << (task); \
		__real_##name(layer);                        \
		current->server.tick_stages ^= 1U << (task); \
	}

MARKS_STAGE(ranker_tick, ranker, SAW_CRASH_IN_RANKING)
MARKS_STAGE(planner_update, planner, SAW_CRASH_IN_PLANNING)
MARKS_STAGE(binder_tick, placer, SAW_CRASH_IN_BINDING)
MARKS_STAGE(allotments_set, placer, SAW_CRASH_IN_ALLOTMENTS)

WRAPS(committer_create);
struct committer *__wrap_committer_create(struct turn *turn UNUSED)
{
	return NULL;
}

WRAPS(committer_begin);
void __wrap_committer_begin(struct committer *committer UNUSED)
{
	require(current->server.commit_stage == COMMIT_NONE);
	current->server.commit_stage = COMMIT_BEGUN;
}

WRAPS(committer_wait);
bool __wrap_committer_wait(struct committer *committer UNUSED, int64_t microseconds)
{
	while (!server_await_commit(current))
		if (microseconds != COMMITTER_FOREVER)
			return false;
	return true;
}

WRAPS(api_act);
void __wrap_api_act(struct api *api UNUSED)
{
	current->server.stepped_at = core_now(current->server.core);
	owner_act(current);
}

WRAPS(api_review);
bool __wrap_api_review(struct api *api UNUSED, bool changed UNUSED)
{
	return has_responses = draw(current, 4) == 0;
}

/* From here on owners and devices are told of what was decided. */
WRAPS(api_respond);
void __wrap_api_respond(struct api *api UNUSED)
{
	bool is_ahead = current->server.turn->events > 0;

	require(!has_responses || !is_ahead);
	if (current->server.is_dead)
		return;
	audit_shown(current);
	if (!is_ahead)
		audit_server(current);
}

WRAPS(api_is_busy);
bool __wrap_api_is_busy(const struct api *api UNUSED)
{
	return false;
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
