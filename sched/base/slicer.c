#include "sched/base/slicer.h"

#include <errno.h>
#include <glib.h>
#include <sys/mman.h>

#include "shm/base/invariant.h"

/* As large as a thread's. Only the pages that are used take memory. */
#define STACK_BYTES ((size_t)8 << 20)
#define GUARD_BYTES ((size_t)64 << 10)

/* This is swapcontext(), at which AddressSanitizer would print a warning. */
static void switch_context(ucontext_t *from, const ucontext_t *to)
{
	volatile bool is_back = false;

	getcontext(from);
	if (is_back)
		return;
	is_back = true;
	setcontext(to);
}

/* makecontext() passes only integers, so the slicer's address comes in halves. */
static void run_tasks(unsigned high, unsigned low)
{
	struct slicer *slicer = GSIZE_TO_POINTER((uint64_t)high << 32 | low);

	while (slicer->task != NULL) {
		slicer->task(slicer->argument);
		slicer->state = SLICER_IDLE;
		switch_context(&slicer->inside, &slicer->outside);
	}
}

static void make_stack(struct slicer *slicer)
{
	uint64_t address = (uintptr_t)slicer;

	slicer->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
	                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (slicer->stack == MAP_FAILED || mprotect(slicer->stack, GUARD_BYTES, PROT_NONE) != 0)
		g_error("cannot map a stack: %s", g_strerror(errno));
	getcontext(&slicer->inside);
	slicer->inside.uc_stack = (stack_t){.ss_sp = slicer->stack, .ss_size = STACK_BYTES};
	slicer->inside.uc_link = &slicer->outside;
	makecontext(&slicer->inside, (void (*)(void))run_tasks, 2, (unsigned)(address >> 32),
	            (unsigned)address);
}

static void run_slice(struct slicer *slicer)
{
	slicer->state = SLICER_RUNNING;
	slicer_begin_slice(slicer);
	switch_context(&slicer->outside, &slicer->inside);
}

void slicer_start(struct slicer *slicer, void (*task)(void *argument), void *argument)
{
	assert(slicer->state == SLICER_IDLE);
	if (slicer->stack == NULL)
		make_stack(slicer);
	slicer->task = task;
	slicer->argument = argument;
	run_slice(slicer);
}

void slicer_resume(struct slicer *slicer)
{
	assert(slicer->state == SLICER_PAUSED);
	run_slice(slicer);
}

void slicer_yield(struct slicer *slicer)
{
	assert(slicer->state == SLICER_RUNNING);
	slicer->state = SLICER_PAUSED;
	switch_context(&slicer->inside, &slicer->outside);
}

void slicer_cancel(struct slicer *slicer)
{
	if (slicer->state == SLICER_IDLE)
		return;
	slicer->is_cancelled = true;
	slicer_resume(slicer);
	slicer->is_cancelled = false;
	assert(slicer->state == SLICER_IDLE);
}

void slicer_free(struct slicer *slicer)
{
	slicer_cancel(slicer);
	if (slicer->stack == NULL)
		return;
	/* Its last frames return, or AddressSanitizer would guard whatever is mapped there next. */
	slicer->task = NULL;
	switch_context(&slicer->outside, &slicer->inside);
	munmap(g_steal_pointer(&slicer->stack), STACK_BYTES);
}
