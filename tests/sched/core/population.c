#include "tests/sched/core/population.h"

#define ROUND_TRIP_MS 1

static struct inhabitant *inhabitant_of(const struct pqueue_node *node)
{
	return CONTAINER_OF(node, struct inhabitant, node);
}

static bool is_due_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return inhabitant_of(a)->due < inhabitant_of(b)->due;
}

static int64_t draw_work(void *context, const struct muster_task *task G_GNUC_UNUSED)
{
	struct population *population = context;

	return population->work_ms +
	       g_rand_int_range(population->random, 0, (gint32)population->spread_ms + 1);
}

void population_init(struct population *population, struct rig *rig, uint32_t count)
{
	*population = (struct population){
		.rig = rig,
		.each = g_new0(struct inhabitant, count),
		.count = count,
		.behaviour = {.work_ms = draw_work, .context = population},
		.random = g_rand_new_with_seed(rig->seed),
		.profile = muster_profile_new(),
		.queue.before = is_due_before,
	};
	for (uint32_t number = 0; number < count; number++) {
		struct inhabitant *one = &population->each[number];
		struct device_id id = {{0}};

		memcpy(id.bytes, &number, sizeof(number));
		device_init(&one->device.machine, &population->session, population->profile, &id,
		            g_rand_int(population->random));
		emulated_device_start(&one->device, &population->behaviour, number, 1,
		                      MUSTER_NEVER);
		one->due = rig->now + g_rand_int_range(population->random, 0,
		                                       (gint32)rig->settings.pacing.wanted);
		pqueue_put(&population->queue, &one->node);
	}
}

void population_free(struct population *population)
{
	for (uint32_t number = 0; number < population->count; number++)
		device_clear(&population->each[number].device.machine);
	pqueue_free(&population->queue);
	muster_profile_free(population->profile);
	g_rand_free(population->random);
	g_free(population->each);
}

static void save_no_path(void *context G_GNUC_UNUSED, size_t index G_GNUC_UNUSED,
                         struct return_path *path)
{
	*path = (struct return_path){0};
}

/* Returns the size of the reply, which has replaced the request. */
static size_t ask(struct rig *rig, struct answerer *answerer, uint8_t *payload, size_t size)
{
	struct datagram datagram = {payload, size, {{0xfd}}};
	struct return_path path;

	answer_requests(answerer, &datagram, 1, &(struct path_source){save_no_path, NULL},
	                rig->now);
	if (datagram.size > 0)
		return datagram.size;
	core_set_time(rig->core, rig->now);
	turn_take(&rig->turn);
	return answer_next_decided(answerer, payload, &path, rig->now);
}

static void converse(struct population *population, struct inhabitant *one)
{
	struct rig *rig = population->rig;
	struct emulated_device *device = &one->device;
	uint32_t number = one - population->each;
	uint8_t payload[MUSTER_DATAGRAM_MAX];
	size_t size = emulated_device_send(device, rig->now, payload);

	assert_true(size > 0);
	size = ask(rig, rig->answerers[number % RIG_WORKERS], payload, size);
	if (emulated_device_receive(device, rig->now, payload, size) == MUSTER_EVENT_ASSIGNED &&
	    population->assigned != NULL)
		population->assigned(population->context, number, device->machine.task);
	if (one->loops && device->machine.state == MUSTER_SEEKING)
		device->machine.due = rig->now;

	int64_t due = emulated_device_due(device, rig->now);

	one->due = due == MUSTER_NEVER ? NEVER : MAX(due, rig->now) + ROUND_TRIP_MS;
	pqueue_put(&population->queue, &one->node);
}

void population_step(struct population *population)
{
	struct rig *rig = population->rig;
	struct inhabitant *first = inhabitant_of(pqueue_first(&population->queue));
	int64_t server_due = core_next_due(rig->core);

	rig->now = MAX(rig->now, MIN(first->due, server_due));
	if (server_due <= rig->now)
		settle(rig);
	else
		converse(population, first);
}

void population_run(struct population *population, int64_t ms)
{
	for (int64_t until = population->rig->now + ms; population->rig->now < until;)
		population_step(population);
}
