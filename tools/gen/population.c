#include "tools/gen/population.h"

#include <errno.h>
#include <stdio.h>

#include "dataplane/wire/auth.h"
#include "sched/spec/device_id.h"
#include "tools/gen/wheel.h"

/* Devices are switched on at this rate, so a million take a second. */
#define ARRIVALS_PER_MS 1000

/* A device that vanished stays away this much longer than its lease, lest it be handed it back. */
#define ABSENCE_MARGIN_MS 1000

struct member {
	struct muster_device *device; /* NULL while it is switched off */
	int64_t done_at;              /* while it runs a task */
	bool answered;
};

struct population {
	const struct options *options;
	const struct fleet *fleet;
	struct muster_session *session;
	GPtrArray *profiles; /* by row */
	struct member *members;
	struct wheel *wheel;
	GRand *random;
	FILE *log;
	const char *refusal;
	struct tally tally;
};

static void *allocated(void *memory)
{
	if (memory == NULL)
		g_error("out of memory: use a smaller --count");
	return memory;
}

/* The library sends only what the server lists, so the rest stays private. */
static struct muster_profile *profile_of_row(const struct fleet *fleet, size_t row)
{
	struct muster_profile *profile = allocated(muster_profile_new());
	const double *values = fleet_row_values(fleet, row);

	for (size_t i = 0; i < fleet->column_count; i++)
		if (values[i] != VALUE_MISSING &&
		    muster_profile_set_public(profile, fleet->columns[i], values[i]) != 0)
			g_error("cannot give a device the attribute %s", fleet->columns[i]);
	return profile;
}

static bool refuse_log(const struct options *options, GError **error)
{
	return refuse(error, PROBLEM_FAILED, "cannot write %s: %s", options->log,
	              g_strerror(errno));
}

struct population *population_new(const struct options *options, const struct fleet *fleet,
                                  GError **error)
{
	FILE *log = options->log != NULL ? fopen(options->log, "we") : NULL;

	if (options->log != NULL && log == NULL) {
		refuse_log(options, error);
		return NULL;
	}

	struct population *population = g_new(struct population, 1);
	const uint32_t seed[] = {options->seed, options->seed >> 32};

	*population = (struct population){
		.options = options,
		.fleet = fleet,
		.session = allocated(muster_session_new()),
		.profiles = g_ptr_array_new_with_free_func((GDestroyNotify)muster_profile_free),
		.members = g_new0(struct member, options->count),
		.wheel = wheel_new(options->count),
		.random = g_rand_new_with_seed_array(seed, G_N_ELEMENTS(seed)),
		.log = log,
	};
	for (size_t row = 0; row < MIN(fleet->row_count, options->count); row++)
		g_ptr_array_add(population->profiles, profile_of_row(fleet, row));
	for (uint32_t i = 0; i < options->count; i++)
		wheel_set(population->wheel, i, i / ARRIVALS_PER_MS, LANE_ORDINARY);
	return population;
}

void population_free(struct population *population)
{
	for (uint32_t i = 0; i < population->options->count; i++)
		muster_device_free(population->members[i].device);
	if (population->log != NULL)
		fclose(population->log);
	g_rand_free(population->random);
	wheel_free(population->wheel);
	g_free(population->members);
	g_ptr_array_unref(population->profiles);
	muster_session_free(population->session);
	g_free(population);
}

static void enrol(struct muster_device *device, const struct device_id *id,
                  const struct fleet_key *fleet_key)
{
	struct device_key key;
	char text[DEVICE_KEY_TEXT_SIZE];

	device_key_derive(&key, fleet_key, id);
	muster_device_set_key(device, device_key_format(&key, text));
}

static void switch_on(struct population *population, uint32_t index, int64_t now)
{
	struct device_id id = fleet_device_id(population->options->seed, index);
	size_t row = fleet_row_of(population->fleet, index);
	uint64_t seed = (uint64_t)g_rand_int(population->random) << 32 | index;
	struct muster_device *device = allocated(muster_device_new(
		population->session, population->profiles->pdata[row], id.bytes, seed));

	if (population->options->fleet_key.number != 0)
		enrol(device, &id, &population->options->fleet_key);
	population->members[index].device = device;
	muster_device_join(device, now);
}

/* When the generator falls behind, check-ins wait: real holders do not queue behind them. */
static void schedule(struct population *population, uint32_t index, int64_t now)
{
	const struct member *member = &population->members[index];
	enum muster_state state = muster_device_state(member->device);
	int64_t due = muster_device_due(member->device);

	if (state == MUSTER_RUNNING)
		due = MIN(due, member->done_at);
	wheel_set(population->wheel, index, due,
	          state == MUSTER_SEEKING && due > now ? LANE_ORDINARY : LANE_URGENT);
}

size_t population_send(struct population *population, int64_t now, uint32_t *device,
                       uint8_t datagram[MUSTER_DATAGRAM_MAX])
{
	size_t size = 0;

	while (size == 0 && wheel_take(population->wheel, now, device)) {
		const struct member *member = &population->members[*device];

		if (member->device == NULL)
			switch_on(population, *device, now);
		if (muster_device_state(member->device) == MUSTER_RUNNING && now >= member->done_at)
			muster_device_report(member->device, now, MUSTER_DONE);
		size = muster_device_send(member->device, now, datagram);
		schedule(population, *device, now);
	}
	return size;
}

static void log_event(const struct population *population, uint32_t index, const char *event)
{
	const struct muster_task *task = muster_device_task(population->members[index].device);
	struct device_id id = fleet_device_id(population->options->seed, index);
	char text[DEVICE_ID_TEXT_SIZE];

	if (population->log != NULL)
		fprintf(population->log,
		        "{\"event\": \"%s\", \"device\": \"%s\", \"job\": %u, \"round\": %u, "
		        "\"seat\": %u, \"attempt\": %u}\n",
		        event, device_id_format(&id, text), task->job, task->round, task->seat,
		        task->attempt);
}

static void vanish(struct population *population, uint32_t index, int64_t now)
{
	struct member *member = &population->members[index];
	const struct muster_task *task = muster_device_task(member->device);
	int64_t lapses = task->deadline;

	if (task->heartbeat_timeout != 0)
		lapses = MIN(lapses, now + task->heartbeat_timeout);
	wheel_set(population->wheel, index,
	          lapses == MUSTER_NEVER ? MUSTER_NEVER : lapses + ABSENCE_MARGIN_MS,
	          LANE_ORDINARY);
	g_clear_pointer(&member->device, muster_device_free);
	population->tally.dropouts++;
}

static void start_task(struct population *population, uint32_t index, int64_t now)
{
	double scale = population->fleet->work_scales[fleet_row_of(population->fleet, index)];

	population->tally.assigned++;
	log_event(population, index, "assign");
	population->members[index].done_at =
		now + llround((double)population->options->work_ms * scale);
	if (g_rand_double(population->random) < population->options->dropout)
		vanish(population, index, now);
}

static void act_on(struct population *population, uint32_t index, enum muster_event event,
                   int64_t now)
{
	struct muster_device *device = population->members[index].device;

	if (event == MUSTER_EVENT_REPORTED) {
		population->tally.reported++;
		log_event(population, index, "reported");
	}
	if (event == MUSTER_EVENT_MISSED || event == MUSTER_EVENT_LOST)
		population->tally.gone++;
	if (event == MUSTER_EVENT_REPORTED || event == MUSTER_EVENT_LOST)
		muster_device_join(device, now);
	if (event == MUSTER_EVENT_REFUSED)
		population->refusal = muster_device_reason(device);
	if (event == MUSTER_EVENT_ASSIGNED)
		start_task(population, index, now);
	if (population->members[index].device != NULL)
		schedule(population, index, now);
}

bool population_receive(struct population *population, int64_t now, const uint8_t *datagram,
                        size_t size, uint32_t *device)
{
	const uint8_t *id = muster_datagram_device(datagram, size);
	uint64_t index = id != NULL ? fleet_device_of((const struct device_id *)id) : UINT64_MAX;

	if (index >= population->options->count || population->members[index].device == NULL)
		return false;

	enum muster_event event =
		muster_device_receive(population->members[index].device, now, datagram, size);

	if (event == MUSTER_EVENT_IGNORED)
		return false;
	*device = index;
	population->tally.devices += !population->members[index].answered;
	population->members[index].answered = true;
	act_on(population, index, event, now);
	return true;
}

bool population_check(struct population *population, GError **error)
{
	if (population->log != NULL && (fflush(population->log) != 0 || ferror(population->log)))
		return refuse_log(population->options, error);
	return population->refusal == NULL ||
	       refuse(error, PROBLEM_FAILED, "the server refused a device: %s",
	              population->refusal);
}

const struct tally *population_tally(const struct population *population)
{
	return &population->tally;
}
