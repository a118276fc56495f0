/*
 * Coroutines. Those of sched/base/slicer.h make system calls at each switch, which would be a sixth
 * of this test's time.
 */
#pragma once

struct coroutine;

struct coroutine *coroutine_create(void (*run)(void *argument), void *argument);
void coroutine_destroy(struct coroutine *coroutine); /* once it has returned */

/* Returns when it has yielded or returned. No coroutine may call this. */
void coroutine_resume(struct coroutine *coroutine);
void coroutine_yield(void);
