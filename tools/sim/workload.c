/* Reads the jobs of a job file, with the keys that only a simulation has. */
#include "tools/sim/workload.h"

#include "sched/spec/value.h"
#include "tools/formats/job_file.h"
#include "tools/formats/text_file.h"

/* As muster-gen's. */
#define DEFAULT_WORK_MS 100

static bool read_time(const struct job_definition *definition, const char *key, int64_t *time,
                      GError **error)
{
	const json_t *value = json_object_get(definition->extras, key);

	if (value == NULL || value_duration(value, 0, time, error))
		return true;
	g_prefix_error(error, "%s: ", key);
	return false;
}

static bool read_rounds(const struct job_definition *definition, uint32_t *rounds, GError **error)
{
	const json_t *value = json_object_get(definition->extras, "rounds");
	int64_t count = MAX(definition->spec->total_round, 1);

	if (value != NULL &&
	    !value_integer(value, 1, definition->spec->total_round > 0 ? count : UINT32_MAX, &count,
	                   error)) {
		g_prefix_error(error, "rounds: ");
		return false;
	}
	*rounds = count;
	return true;
}

static bool read_file(GArray *jobs, const char *path, GError **error)
{
	static const char *const extra_keys[] = {"arrival", "work", "rounds", NULL};
	struct job_files *files = job_files_new(false);

	files->extra_keys = extra_keys;

	bool good = job_files_read(files, path, error);

	for (guint i = 0; good && i < files->definitions->len; i++) {
		struct job_definition *definition = files->definitions->pdata[i];
		struct planned_job job = {.work = DEFAULT_WORK_MS};

		good = (read_time(definition, "arrival", &job.arrival, error) &&
		        read_time(definition, "work", &job.work, error) &&
		        read_rounds(definition, &job.rounds, error)) ||
		       text_file_blame(path, definition->line, error);
		job.spec = g_steal_pointer(&definition->spec);
		g_array_append_val(jobs, job);
	}
	job_files_free(files);
	return good;
}

static void clear_job(void *job)
{
	job_spec_free(((struct planned_job *)job)->spec);
}

static int earlier_first(const void *a, const void *b)
{
	int64_t first = ((const struct planned_job *)a)->arrival;
	int64_t second = ((const struct planned_job *)b)->arrival;

	return (first > second) - (first < second);
}

GArray *workload_load(const struct options *options, GError **error)
{
	g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(struct planned_job));

	g_array_set_clear_func(jobs, clear_job);
	if (options->jobs != NULL ? !read_file(jobs, options->jobs, error)
	                          : !workload_draw(jobs, options, error))
		return NULL;
	g_array_sort(jobs, earlier_first);
	/* Owners are taken to open each round at once, and to confirm each report. */
	for (guint i = 0; i < jobs->len; i++) {
		struct job_spec *spec = g_array_index(jobs, struct planned_job, i).spec;

		spec->auto_open = true;
		spec->owner_confirms = false;
	}
	return g_steal_pointer(&jobs);
}
