/*
 * Assertions. A cheap invariant is a plain assert(), which every build keeps. One that is costly,
 * or on the packet path, is a debug_assert(), which only the sanitizers' builds evaluate.
 */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>

#ifdef NDEBUG
#error "muster is built with its assertions: a wrong count must stop it before it is committed"
#endif

#define debug_assert(condition) (MUSTER_DEBUG_ASSERTS ? assert(condition) : (void)0)

/* For asserting which thread owns an object: the owner stores pthread_self() in it. */
static inline bool on_thread(pthread_t owner)
{
	return pthread_equal(owner, pthread_self()) != 0;
}

/* The owner of an object that one thread makes and another uses. Zeroed, there is none yet. */
struct thread_owner {
	bool claimed;
	pthread_t thread;
};

/* The first caller becomes the owner, and a call from any other thread fails a debug_assert(). */
static inline void debug_check_owner(struct thread_owner *owner)
{
	if (MUSTER_DEBUG_ASSERTS && !owner->claimed)
		*owner = (struct thread_owner){true, pthread_self()};
	debug_assert(on_thread(owner->thread));
}
