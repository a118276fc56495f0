/* The stop signals are blocked and polled for, so no handler interrupts the packet loop. */
#include "tools/gen/run.h"

#include <signal.h>

#include "shm/base/clock.h"

#define LOOK_EVERY_NS (10 * NS_PER_MS)

static sigset_t stop_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	return signals;
}

void run_catch_signals(void)
{
	sigset_t signals = stop_signals();

	sigprocmask(SIG_BLOCK, &signals, NULL);
}

struct run run_start(int64_t duration_ms)
{
	int64_t now = clock_ns();

	return (struct run){
		.started = now,
		.deadline = duration_ms == INT64_MAX ? INT64_MAX : now + duration_ms * NS_PER_MS,
	};
}

bool run_continues(struct run *run, int64_t now)
{
	if (now >= run->look_at) {
		sigset_t signals = stop_signals();

		run->interrupted |= sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0;
		run->look_at = now + LOOK_EVERY_NS;
	}
	return !run->interrupted && now < run->deadline;
}
