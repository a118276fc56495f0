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

#define debug_assert(condition) assert(!MUSTER_DEBUG_ASSERTS || (condition))

/* For asserting which thread owns an object: the owner stores pthread_self() in it. */
static inline bool on_thread(pthread_t owner)
{
	return pthread_equal(owner, pthread_self()) != 0;
}
