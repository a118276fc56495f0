/* When a run ends: at its time, or on SIGINT or SIGTERM. For the main thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct run {
	int64_t started;
	int64_t deadline;
	int64_t look_at; /* when next to ask the kernel for a signal */
	bool interrupted;
};

/* Call it before any thread starts. From then on those signals only end runs. */
void run_catch_signals(void);

/* Times are from clock_ns(). INT64_MAX milliseconds means no deadline. */
struct run run_start(int64_t duration_ms);
bool run_continues(struct run *run, int64_t now);
