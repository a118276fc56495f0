#include "tools/musterd/rereader.h"

#include "shm/base/invariant.h"

/* Its owner and its thread each hold a reference. */
struct rereader {
	char *path;
	GMutex lock; /* guards the rest */
	bool is_reading;
	int64_t began;
	struct reread *result; /* until it is handed over */
	json_t *in_force;
};

void reread_free(struct reread *reread)
{
	g_clear_error(&reread->error);
	credentials_clear(&reread->credentials);
	config_clear(&reread->config);
	json_decref(reread->description);
	g_free(reread);
}

struct rereader *rereader_create(const char *path)
{
	struct rereader *rereader = g_atomic_rc_box_new0(struct rereader);

	rereader->path = g_strdup(path);
	g_mutex_init(&rereader->lock);
	return rereader;
}

static void clear(void *box)
{
	struct rereader *rereader = box;

	g_clear_pointer(&rereader->result, reread_free);
	json_decref(rereader->in_force);
	g_mutex_clear(&rereader->lock);
	g_free(rereader->path);
}

void rereader_destroy(struct rereader *rereader)
{
	g_atomic_rc_box_release_full(rereader, clear);
}

static void *read_files(void *argument)
{
	struct rereader *rereader = argument;
	struct reread *reread = g_new0(struct reread, 1);
	GError **error = &reread->error;

	if (rereader->path == NULL)
		refuse(error, PROBLEM_CONFLICT,
		       "there is no file to reload; start musterd with -c FILE");
	else if (config_load(&reread->config, rereader->path, error) &&
	         config_read_fleet_keys(&reread->config, error) &&
	         (!config_reread_etcd_files(&reread->config, error) ||
	          !credentials_load(&reread->credentials, &reread->config, error)))
		g_prefix_error(error, "%s: ", rereader->path);
	if (*error == NULL)
		reread->description = config_describe(&reread->config, &reread->credentials);

	g_mutex_lock(&rereader->lock);
	assert(rereader->is_reading && rereader->result == NULL);
	rereader->is_reading = false;
	rereader->result = reread;
	g_mutex_unlock(&rereader->lock);
	rereader_destroy(rereader);
	return NULL;
}

static void begin(struct rereader *rereader)
{
	g_autoptr(GError) cause = NULL;

	rereader->began = g_get_monotonic_time();

	GThread *thread =
		g_thread_try_new("reload", read_files, g_atomic_rc_box_acquire(rereader), &cause);

	rereader->is_reading = thread != NULL;
	if (thread != NULL) {
		g_thread_unref(thread);
		return;
	}
	rereader_destroy(rereader);
	rereader->result = g_new0(struct reread, 1);
	refuse(&rereader->result->error, PROBLEM_FAILED, "%s", cause->message);
}

struct reread *rereader_poll(struct rereader *rereader, int64_t asked)
{
	g_mutex_lock(&rereader->lock);
	if (rereader->began < asked) {
		g_clear_pointer(&rereader->result, reread_free);
	}
	if (rereader->result == NULL && !rereader->is_reading)
		begin(rereader);

	struct reread *result = g_steal_pointer(&rereader->result);

	g_mutex_unlock(&rereader->lock);
	return result;
}

void rereader_set_in_force(struct rereader *rereader, json_t *description)
{
	g_mutex_lock(&rereader->lock);
	json_decref(rereader->in_force);
	rereader->in_force = description;
	g_mutex_unlock(&rereader->lock);
}

json_t *rereader_in_force(struct rereader *rereader)
{
	g_mutex_lock(&rereader->lock);

	json_t *description = json_incref(rereader->in_force);

	g_mutex_unlock(&rereader->lock);
	return description;
}
