/* It would take a jump to another stack for a mistake. */
#undef _FORTIFY_SOURCE

#include "tests/cluster/coroutine.h"

#include <assert.h>
#include <glib.h>
#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_BYTES ((size_t)8 << 20)
#define GUARD_BYTES ((size_t)64 << 10)

/* AddressSanitizer is told which stack is in use. Other builds lack these. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

struct place {
	jmp_buf registers;
	const void *stack;
	size_t size;
};

struct coroutine {
	struct place place;
	void (*run)(void *argument);
	void *argument;
	bool has_started;
	struct coroutine *next_spare;
};

static struct place outside;
static struct coroutine *running;

/* They are kept, since a new stack costs a fault for each page. */
static struct coroutine *spares;

static void announce(void **frames, const struct place *to)
{
	if (__sanitizer_start_switch_fiber != NULL)
		__sanitizer_start_switch_fiber(frames, to->stack, to->size);
}

static void arrive(void *frames, struct place *from)
{
	if (__sanitizer_finish_switch_fiber != NULL)
		__sanitizer_finish_switch_fiber(frames, &from->stack, &from->size);
}

/* It goes to `start` instead, unless that is NULL. */
static void switch_places(struct place *from, struct place *to, const ucontext_t *start)
{
	void *frames = NULL;

	announce(&frames, to);
	if (_setjmp(from->registers) == 0) {
		if (start != NULL)
			setcontext(start);
		_longjmp(to->registers, 1);
	}
	arrive(frames, to);
}

void coroutine_yield(void)
{
	switch_places(&running->place, &outside, NULL);
}

static void run_each(void)
{
	arrive(NULL, &outside);
	for (;;) {
		running->run(running->argument);
		running->run = NULL;
		coroutine_yield();
	}
}

static void add_spare(void)
{
	void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
	                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

	if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) != 0)
		g_error("cannot map a stack");
	spares = g_new0(struct coroutine, 1);
	spares->place.stack = stack;
	spares->place.size = STACK_BYTES;
}

struct coroutine *coroutine_create(void (*run)(void *argument), void *argument)
{
	if (spares == NULL)
		add_spare();

	struct coroutine *coroutine = spares;

	spares = coroutine->next_spare;
	coroutine->run = run;
	coroutine->argument = argument;
	return coroutine;
}

void coroutine_destroy(struct coroutine *coroutine)
{
	assert(coroutine->run == NULL);
	coroutine->next_spare = spares;
	spares = coroutine;
}

void coroutine_resume(struct coroutine *coroutine)
{
	ucontext_t start;

	running = coroutine;
	if (coroutine->has_started) {
		switch_places(&outside, &coroutine->place, NULL);
		return;
	}
	coroutine->has_started = true;
	getcontext(&start);
	start.uc_stack = (stack_t){.ss_sp = (void *)coroutine->place.stack, .ss_size = STACK_BYTES};
	makecontext(&start, run_each, 0);
	switch_places(&outside, &coroutine->place, &start);
}
