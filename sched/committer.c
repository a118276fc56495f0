#include "sched/committer.h"

struct committer {
	struct turn *turn;
	GThread *thread;

	GMutex lock;
	GCond changed;
	bool is_storing;
	bool should_end;
};

static void set_flag(struct committer *committer, bool *flag, bool value)
{
	g_mutex_lock(&committer->lock);
	assert(*flag != value);
	*flag = value;
	g_mutex_unlock(&committer->lock);
	g_cond_broadcast(&committer->changed);
}

static void *run(void *context)
{
	struct committer *committer = context;

	for (;;) {
		g_mutex_lock(&committer->lock);
		while (!committer->is_storing && !committer->should_end)
			g_cond_wait(&committer->changed, &committer->lock);

		bool ends = committer->should_end;

		g_mutex_unlock(&committer->lock);
		if (ends)
			return NULL;
		turn_store(committer->turn);
		set_flag(committer, &committer->is_storing, false);
	}
}

struct committer *committer_create(struct turn *turn)
{
	struct committer *committer = g_new0(struct committer, 1);

	committer->turn = turn;
	g_mutex_init(&committer->lock);
	g_cond_init(&committer->changed);
	committer->thread = g_thread_new("commit", run, committer);
	return committer;
}

void committer_destroy(struct committer *committer)
{
	assert(!committer->is_storing);
	set_flag(committer, &committer->should_end, true);
	g_thread_join(committer->thread);
	g_cond_clear(&committer->changed);
	g_mutex_clear(&committer->lock);
	g_free(committer);
}

void committer_begin(struct committer *committer)
{
	set_flag(committer, &committer->is_storing, true);
}

bool committer_wait(struct committer *committer, int64_t microseconds)
{
	int64_t until = g_get_monotonic_time() + microseconds;

	g_mutex_lock(&committer->lock);
	while (committer->is_storing) {
		if (microseconds == COMMITTER_FOREVER)
			g_cond_wait(&committer->changed, &committer->lock);
		else if (!g_cond_wait_until(&committer->changed, &committer->lock, until))
			break;
	}

	bool is_done = !committer->is_storing;

	g_mutex_unlock(&committer->lock);
	return is_done;
}
