/* The signals of threads other than the main one. */
#pragma once

#include <signal.h>

/* A thread can drop only its own capabilities, and this signal has it do so. */
#define SIGNAL_DROP_CAPABILITIES SIGRTMIN

/* What such a thread blocks: all other signals are the main thread's to take. */
static inline sigset_t thread_blocked_signals(void)
{
	sigset_t blocked;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGNAL_DROP_CAPABILITIES);
	return blocked;
}
