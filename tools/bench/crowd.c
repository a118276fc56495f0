/* Carries datagrams between the generator's devices and one answerer, with no network. */
#include "tools/bench/crowd.h"

#include "dataplane/answer/answer.h"
#include "tools/gen/population.h"

struct crowd {
	struct options options;
	struct fleet_file *fleet;
	struct population *population;
	struct answerer *answerer;
};

struct crowd *crowd_create(struct shm *shm, uint32_t devices, int64_t work_ms)
{
	struct crowd *crowd = g_new(struct crowd, 1);

	crowd->options = (struct options){.count = devices, .work_ms = work_ms};
	crowd->fleet = fleet_file_load(NULL, NULL);
	crowd->population = population_new(&crowd->options, crowd->fleet, NULL);
	crowd->answerer = answerer_create(shm, 0, 1);
	return crowd;
}

void crowd_destroy(struct crowd *crowd)
{
	answerer_destroy(crowd->answerer);
	population_free(crowd->population);
	fleet_file_free(crowd->fleet);
	g_free(crowd);
}

/* A reply names its device, which is all the address that it needs. */
static void save_path(G_GNUC_UNUSED void *context, G_GNUC_UNUSED size_t index,
                      struct return_path *path)
{
	*path = (struct return_path){0};
}

size_t crowd_ask(struct crowd *crowd, int64_t now)
{
	uint8_t payload[MUSTER_DATAGRAM_MAX];
	struct datagram datagram = {.payload = payload, .source = {{0xfd, [15] = 1}}};
	uint32_t device;
	size_t sent = 0;

	for (; sent < MIN(CHANNEL_EVENTS, CHANNEL_SIGHTINGS) / 2; sent++) {
		datagram.size = population_send(crowd->population, now, &device, payload);
		if (datagram.size == 0)
			break;
		answer_requests(crowd->answerer, &datagram, 1,
		                &(struct path_source){.save = save_path}, now);
		if (datagram.size > 0)
			population_receive(crowd->population, now, payload, datagram.size, &device);
	}
	return sent;
}

void crowd_listen(struct crowd *crowd, int64_t now)
{
	uint8_t payload[MUSTER_DATAGRAM_MAX];
	struct return_path path;
	uint32_t device;
	size_t size;

	while ((size = answer_next_decided(crowd->answerer, payload, &path, now)) > 0)
		population_receive(crowd->population, now, payload, size, &device);
}
