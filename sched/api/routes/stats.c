#include "sched/api/routes/handlers.h"

#define REPLY_PREFIX "reply_"

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_seconds(json_t *object, const char *key, int64_t microseconds)
{
	int64_t milliseconds = microseconds / G_TIME_SPAN_MILLISECOND;

	json_object_set_new(object, key, json_real((double)milliseconds / 1000));
}

static json_t *describe_worker(const struct worker_counters *counters)
{
	static const enum counter shown[] = {COUNT_RECEIVED, COUNT_SENT,        COUNT_CHECKINS,
	                                     COUNT_POLLS,    COUNT_EMPTY_POLLS, COUNT_IDLE_NS};
	json_t *worker = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
		set_count(worker, counter_name(shown[i]), counters->counts[shown[i]]);
	return worker;
}

void stats_add_workers(json_t *stats, const struct shm *shm)
{
	json_t *replies = json_object();
	json_t *dropped = json_object();
	json_t *workers = json_array();

	for (enum counter counter = 0; counter < COUNTER_KINDS; counter++) {
		const char *name = counter_name(counter);

		if (g_str_has_prefix(name, REPLY_PREFIX))
			set_count(replies, name + strlen(REPLY_PREFIX), shm_count(shm, counter));
		else
			set_count(stats, name, shm_count(shm, counter));
	}
	for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
		set_count(dropped, drop_reason_name(reason), shm_drops(shm, reason));
	for (unsigned i = 0; i < shm->worker_count; i++)
		json_array_append_new(workers, describe_worker(shm->channels[i].counters));
	json_object_set_new(stats, "replies", replies);
	json_object_set_new(stats, "dropped", dropped);
	json_object_set_new(stats, "workers", workers);
}

static void add_control(json_t *stats, const struct control_status *status)
{
	set_count(stats, "commits", status->commits);
	set_count(stats, "commit_failures", status->commit_failures);
	set_seconds(stats, "commit_time", (int64_t)(status->commit_times.sum * G_TIME_SPAN_SECOND));
	set_count(stats, "stalls", status->stalls);
	set_seconds(stats, "uptime", g_get_monotonic_time() - status->started);
	json_object_set_new(stats, "version", json_string(MUSTER_VERSION));
}

json_t *show_stats(const struct api_context *context, const struct command *command G_GNUC_UNUSED,
                   GError **error G_GNUC_UNUSED)
{
	json_t *stats = api_may_read_core(context) ? view_stats(context->core) : json_object();

	stats_add_workers(stats, context->shm);
	add_control(stats, context->status);
	return stats;
}
