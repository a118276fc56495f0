/* Offline mode: feeds idle and waiting devices to the cycles in a random order, and binds them. */
#include "sched/core/place/cycles.h"

/* How many slots of the waiting room are looked at in one go. */
#define PROBES_MIN 32
#define PROBES_MAX 256

/* For the slicer: drawing a device, and looking up whether it is still there. */
#define PROBE_WORK 300

/* One tick's draw of devices. */
struct draw {
	struct cycles cycles;
	guint idle_drawn;
	size_t probes_left;
};

void binder_reset(struct placer *placer)
{
	g_array_set_size(placer->nominees, 0);
	placer->walk = (struct room_walk){0};
}

static void bind_candidate(struct cycles *cycles, struct job *job,
                           const struct candidate *candidate, uint32_t count)
{
	struct placer *placer = cycles->placer;
	const struct device_entry *known =
		device_find(placer->model, &candidate->device.id, candidate->hash);

	assert(count == 1);
	if (binding_make(placer->model, job->open, &candidate->device,
	                 device_turn(known, job->open)))
		round_changed(placer->life, job->open);
}

static void gather_if_present(struct cycles *cycles, const struct waiting_device *device)
{
	if (presence_confirms(cycles->placer->fleet, device))
		cycles_gather(cycles, PHASE_ALLOCATE, device, 1);
}

static void gather_waiting(struct draw *draw)
{
	struct cycles *cycles = &draw->cycles;
	struct placer *placer = cycles->placer;
	struct waiting_device found[PROBES_MAX];
	size_t wanted = cycles_shortfall(cycles);
	size_t probes = MIN(CLAMP(wanted, PROBES_MIN, PROBES_MAX), draw->probes_left);
	size_t count = room_walk_next(placer->fleet->presence.room, &placer->walk,
	                              placer->model->now, probes, found);

	draw->probes_left -= probes;
	slicer_count(&placer->model->slicer, PROBE_WORK * probes);
	for (size_t i = 0; i < count; i++)
		gather_if_present(cycles, &found[i]);
}

/* Takes idle devices first, for as long as there are any. Returns whether more may follow. */
static bool gather_batch(struct draw *draw)
{
	struct cycles *cycles = &draw->cycles;
	struct placer *placer = cycles->placer;
	GArray *nominees = placer->nominees;
	struct waiting_device idle;

	while (cycles_shortfall(cycles) > 0) {
		if (!cycles_pause(cycles, PROBE_WORK))
			return false;
		if (draw->idle_drawn < placer->fleet->presence.idle->len) {
			if (presence_draw_idle(placer->fleet, draw->idle_drawn++, placer->random,
			                       &idle))
				cycles_gather(cycles, PHASE_DISPATCH, &idle, 1);
		} else if (nominees->len > 0) {
			guint last = nominees->len - 1;

			gather_if_present(cycles,
			                  &g_array_index(nominees, struct nominee, last).device);
			g_array_set_size(nominees, last);
		} else if (draw->probes_left > 0 && !room_walk_done(&placer->walk)) {
			gather_waiting(draw);
		} else {
			return false;
		}
	}
	return true;
}

static void bind_devices(struct placer *placer)
{
	static const struct cycles_operations operations = {.place = bind_candidate};
	struct draw draw = {.probes_left = PROBES_PER_TICK};

	cycles_begin(&draw.cycles, placer, &operations);
	for (bool more = true; more && placer->planner->seats_wanted > 0;) {
		more = gather_batch(&draw);
		cycles_run(&draw.cycles);
	}
	/* A walk goes on only while jobs still want devices. A later round gets a fresh draw. */
	if (placer->planner->seats_wanted == 0)
		placer->walk.position = placer->walk.length;
	/* Nominees were picked for the jobs that wanted devices, and are no fair draw for others.
	 */
	g_array_set_size(placer->nominees, 0);
	cycles_end(&draw.cycles);
}

/* Merged by position, the nodes' walks are one random walk of all their waiting rooms. */
static int later_first(const void *a, const void *b)
{
	double first = ((const struct nominee *)a)->position;
	double second = ((const struct nominee *)b)->position;

	return (first < second) - (first > second);
}

void binder_tick(struct placer *placer)
{
	assert(is_offline(placer->model));
	presence_age(placer->fleet);
	if (room_walk_done(&placer->walk)) {
		uint64_t seed = (uint64_t)g_rand_int(placer->random) << 32;

		room_walk_start(placer->fleet->presence.room, &placer->walk,
		                seed | g_rand_int(placer->random));
	}
	/* Only a check-in shortens the walk, so it stays long after the last. */
	if (waiting_room_has_emptied(placer->fleet->presence.room, placer->model->now))
		placer->walk.position = placer->walk.length;
	g_array_sort(placer->nominees, later_first);

	bool has_devices = !room_walk_done(&placer->walk) || placer->nominees->len > 0 ||
	                   placer->fleet->presence.idle->len > 0;

	if (shm_is_drained(placer->model->shm))
		g_array_set_size(placer->nominees, 0);
	else if (has_devices && planner_fits_settings(placer->planner))
		bind_devices(placer);
}
