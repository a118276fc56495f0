/* Loses, repeats and delays packets, which also reorders them. */
#include "shm/base/xxh.h"
#include "tests/system/world.h"

static int64_t draw_delay(struct world *world)
{
	/* The longest outlasts tickets, leases and rounds. */
	static const int longest[] = {100, 100, 1000, 1000, 10 * SECOND};

	if (draw(world, 1000) >= world->delays)
		return 0;
	world->sights[SAW_LATE_PACKET]++;
	return draw(world, DRAW_FROM(world, longest));
}

static void launch(struct world *world, const struct packet *packet)
{
	struct packet *copy = g_memdup2(packet, sizeof(*packet));

	copy->arrives = world->now + draw_delay(world);
	copy->worker = world->is_sticky ? (packet->phone + packet->host) % world->workers
	                                : (unsigned)draw(world, (int)world->workers);
	g_ptr_array_add(world->packets, copy);
}

void network_send(struct world *world, const struct packet *packet)
{
	world->digest =
		XXH3_64bits_withSeed(packet->bytes, packet->size, world->digest + world->now);
	if (draw(world, 1000) < world->loss) {
		world->sights[SAW_LOSS]++;
		return;
	}
	launch(world, packet);
	if (draw(world, 1000) < world->repeats) {
		world->sights[SAW_REPEAT]++;
		launch(world, packet);
	}
}

static struct packet *take(struct world *world, bool is_reply, unsigned worker)
{
	for (guint i = 0; i < world->packets->len; i++) {
		const struct packet *packet = world->packets->pdata[i];

		if (packet->arrives <= world->now && packet->is_reply == is_reply &&
		    (is_reply || packet->worker == worker))
			return g_ptr_array_steal_index(world->packets, i);
	}
	return NULL;
}

struct packet *network_take_reply(struct world *world)
{
	return take(world, true, 0);
}

struct packet *network_take_request(struct world *world, unsigned worker)
{
	return take(world, false, worker);
}
