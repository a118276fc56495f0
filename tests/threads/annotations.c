/*
 * Tells ThreadSanitizer of the ordering that GLib and liburcu give, which it cannot see: they are
 * not built with it, and use futexes and bare barriers. In that build alone, the linker sends our
 * calls of NAME to __wrap_NAME. Each wrapper claims only what its library promises.
 */
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#include "shm/memory/rcu.h"

/* Declares the wrapper with the type of what it wraps, and begins its definition. */
#define WRAP(result, name)              \
	__typeof__(name) __wrap_##name; \
	result __wrap_##name

WRAP(void, g_mutex_lock)(GMutex *mutex)
{
	g_mutex_lock(mutex);
	__tsan_acquire(mutex);
}

WRAP(void, g_mutex_unlock)(GMutex *mutex)
{
	__tsan_release(mutex);
	g_mutex_unlock(mutex);
}

WRAP(void, g_cond_wait)(GCond *condition, GMutex *mutex)
{
	__tsan_release(mutex);
	g_cond_wait(condition, mutex);
	__tsan_acquire(mutex);
}

WRAP(gboolean, g_cond_wait_until)(GCond *condition, GMutex *mutex, gint64 until)
{
	__tsan_release(mutex);

	gboolean signalled = g_cond_wait_until(condition, mutex, until);

	__tsan_acquire(mutex);
	return signalled;
}

/* The last holder of a counted box clears it after all that the others did with it. */

static _Thread_local GDestroyNotify clear_box;

static void acquire_and_clear(void *box)
{
	__tsan_acquire(box);
	clear_box(box);
}

WRAP(void, g_atomic_rc_box_release_full)(void *box, GDestroyNotify clear)
{
	clear_box = clear;
	__tsan_release(box);
	g_atomic_rc_box_release_full(box, acquire_and_clear);
}

/* What a reader did before a quiescent state comes before the callbacks that run after it. Those
 * in turn come before the return of a barrier. Only the addresses of these two are used. */

static char quiescent_states;
static char callbacks;

WRAP(void, urcu_qsbr_quiescent_state)(void)
{
	__tsan_release(&quiescent_states);
	urcu_qsbr_quiescent_state();
}

WRAP(void, urcu_qsbr_thread_offline)(void)
{
	__tsan_release(&quiescent_states);
	urcu_qsbr_thread_offline();
}

WRAP(void, urcu_qsbr_unregister_thread)(void)
{
	__tsan_release(&quiescent_states);
	urcu_qsbr_unregister_thread();
}

struct deferred_call {
	struct rcu_head head; /* first, so that its address is the call's */
	struct rcu_head *argument;
	void (*function)(struct rcu_head *argument);
};

static void run_deferred(struct rcu_head *head)
{
	struct deferred_call *call = (struct deferred_call *)head;

	__tsan_acquire(call);
	__tsan_acquire(&quiescent_states);
	call->function(call->argument);
	g_free(call);
	__tsan_release(&callbacks);
}

WRAP(void, urcu_qsbr_call_rcu)(struct rcu_head *head, void (*function)(struct rcu_head *))
{
	struct deferred_call *call = g_new(struct deferred_call, 1);

	*call = (struct deferred_call){.argument = head, .function = function};
	__tsan_release(call);
	urcu_qsbr_call_rcu(&call->head, run_deferred);
}

/* The sanitizer's runtime has these, and its header does not. */
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

/* A barrier allocates what liburcu's thread frees. A suppression would need this stack, which the
 * sanitizer may have lost by then. */
WRAP(void, urcu_qsbr_barrier)(void)
{
	AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
	urcu_qsbr_barrier();
	AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
	__tsan_acquire(&callbacks);
}
