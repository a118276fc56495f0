#include "sched/core/place/binder.h"

#include "sched/core/place/cycles.h"
#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/state.h"
#include "shm/device_hash.h"

/* About 20 ms of work, after which devices that wait for an answer get their commit. */
#define BINDINGS_PER_STEP 16384

#define PROBES_MIN 32
#define PROBES_MAX 256

/* Private attributes change too, so a device that refused is asked again in the end. */
#define REFUSAL_SPAN_MS ((int64_t)30 * 60 * 1000)

void binder_init(struct binder *binder)
{
	*binder = (struct binder){.nominees = g_array_new(FALSE, FALSE, sizeof(struct nominee))};
	idle_init(&binder->idle);
	memo_init(&binder->absent);
	memo_init(&binder->unwilling);
}

void binder_free(struct binder *binder)
{
	g_array_unref(binder->nominees);
	idle_free(&binder->idle);
	memo_free(&binder->absent);
	memo_free(&binder->unwilling);
}

void binder_note_absence(struct core *core, const struct device *device, int64_t time)
{
	if (core->room == NULL)
		return;
	memo_note(&core->binder.absent, device->hash, time);
	idle_remove(&core->binder.idle, device->hash);
}

void binder_note_idle(struct core *core, const struct lease *lease, int64_t until)
{
	struct waiting_device device = {
		.id = lease->record.device,
		.address = lease->record.address,
		.seen = lease->record.state == LEASE_BINDING ? 0 : core->now,
		.expires = MIN(until, core->now + core->settings.waiting_room.ttl),
	};

	if (core->room == NULL || device.expires <= core->now)
		return;
	lease_profile(lease, &device.profile);
	idle_put(&core->binder.idle, &device, lease->device->hash);
}

void binder_note_refusal(struct core *core, const struct lease *binding)
{
	struct job *job = binding->round->job;

	job->bindings_declined++;
	memo_note(&core->binder.unwilling, binding->device->hash ^ job->constraint_hash, core->now);
}

bool binder_expects_refusal(const struct core *core, const struct job *job, uint64_t hash)
{
	uint64_t pair = hash ^ job->constraint_hash;

	if (job->constraint_hash == 0)
		return false;
	if (core->room != NULL)
		return memo_time(&core->binder.unwilling, pair) != 0;
	return (double)XXH3_64bits(&pair, sizeof(pair)) > job->budget.share * (double)UINT64_MAX;
}

static void bind_candidate(struct cycles *cycles, struct job *job,
                           const struct candidate *candidate, uint32_t count)
{
	struct core *core = cycles->core;
	const struct device *known = device_find(core, &candidate->device.id, candidate->hash);

	g_assert(count == 1);
	binding_make(core, job->open, &candidate->device, device_turn(known, job->open));
	round_review(core, job->open);
}

/* If it has checked in or left since, that counts. */
static void gather_idle(struct cycles *cycles, const struct idle_device *idle)
{
	const struct core *core = cycles->core;
	const struct waiting_device *device = &idle->device;
	struct waiting_device since;

	if (waiting_room_find(core->room, &device->id, idle->hash, &since) &&
	    (since.seen > device->seen ||
	     (since.seen == device->seen && since.expires == since.seen)))
		device = &since;
	if (device->expires > core->now)
		cycles_gather(cycles, PHASE_DISPATCH, device, 1);
}

static void gather_if_present(struct cycles *cycles, const struct waiting_device *device)
{
	const struct core *core = cycles->core;
	uint64_t hash = device_hash(core->shm->hash_seed, &device->id);

	if (device->seen > memo_time(&core->binder.absent, hash) && device->expires > core->now)
		cycles_gather(cycles, PHASE_ALLOCATE, device, 1);
}

static void gather_nominee(struct cycles *cycles)
{
	GArray *nominees = cycles->core->binder.nominees;

	gather_if_present(cycles,
	                  &g_array_index(nominees, struct nominee, nominees->len - 1).device);
	g_array_set_size(nominees, nominees->len - 1);
}

static void gather_waiting(struct cycles *cycles)
{
	struct core *core = cycles->core;
	struct binder *binder = &core->binder;
	struct waiting_device found[PROBES_MAX];
	size_t wanted = cycles_appetite(cycles);
	size_t probes = MIN(CLAMP(wanted, PROBES_MIN, PROBES_MAX), binder->probes_left);
	size_t count = room_walk_next(core->room, &binder->walk, core->now, probes, found);

	binder->probes_left -= probes;
	for (size_t i = 0; i < count; i++)
		gather_if_present(cycles, &found[i]);
}

/* Idle devices first, for as long as there are any. Returns whether more may follow. */
static bool gather_batch(struct cycles *cycles, guint *idle_drawn)
{
	struct core *core = cycles->core;
	struct binder *binder = &core->binder;

	while (cycles_appetite(cycles) > 0) {
		if (*idle_drawn < binder->idle.devices->len)
			gather_idle(cycles,
			            idle_draw(&binder->idle, (*idle_drawn)++, core->random));
		else if (binder->nominees->len > 0)
			gather_nominee(cycles);
		else if (binder->probes_left > 0 && !room_walk_done(&binder->walk))
			gather_waiting(cycles);
		else
			return false;
	}
	return true;
}

void binder_resume(struct core *core)
{
	struct binder *binder = &core->binder;
	struct cycles cycles;
	guint idle_drawn = 0;
	bool more = true;

	binder->has_yielded = false;
	if (core->room == NULL || !planner_fits_settings(core))
		return;
	cycles_begin(&cycles, core, bind_candidate);
	while (more && cycles.hunger.seats > 0 && !binder->has_yielded) {
		more = gather_batch(&cycles, &idle_drawn);
		cycles_run(&cycles);
		binder->has_yielded = more && cycles.placements >= BINDINGS_PER_STEP;
	}
	/* Only a search goes on where it stopped. Otherwise the next round gets a fresh draw. */
	if (cycles.hunger.seats == 0)
		binder->walk.position = binder->walk.length;
	/* They were picked for the jobs that wanted devices, so they are no fair draw for others.
	 */
	if (!binder->has_yielded)
		g_array_set_size(binder->nominees, 0);
	cycles_end(&cycles);
}

/* Merged by position, the nodes' walks are one random walk of all their rooms. */
static int later_first(const void *a, const void *b)
{
	double first = ((const struct nominee *)a)->position;
	double second = ((const struct nominee *)b)->position;

	return (first < second) - (first > second);
}

void binder_tick(struct core *core)
{
	struct binder *binder = &core->binder;

	memo_age(&binder->absent, core->now, core->settings.waiting_room.ttl);
	memo_age(&binder->unwilling, core->now, REFUSAL_SPAN_MS);
	idle_expire(&binder->idle, core->now);
	if (room_walk_done(&binder->walk)) {
		uint64_t seed = (uint64_t)g_rand_int(core->random) << 32;

		room_walk_start(core->room, &binder->walk, seed | g_rand_int(core->random));
	}
	g_array_sort(binder->nominees, later_first);
	binder->probes_left = PROBES_PER_TICK;
	binder_resume(core);
}
