#include "tools/sim/server.h"

#include <errno.h>

bool server_start(struct server *server, const struct settings *settings, uint64_t seed,
                  GError **error)
{
	uint8_t core_seed[CORE_SEED_SIZE] = {0};

	memcpy(core_seed, &seed, sizeof(seed));
	server->shm = shm_create(
		&(struct shm_options){.workers = 1, .hash_seed = seed, .single_threaded = true});
	if (server->shm == NULL)
		return refuse(error, PROBLEM_FAILED, "cannot reserve memory: %s",
		              g_strerror(errno));
	server->core = core_create(server->shm, settings, core_seed, error);
	if (server->core == NULL || !core_start(server->core, error))
		return false;
	server_settle(server);
	server->answerer = answerer_create(server->shm, 0, seed);
	return true;
}

void server_stop(struct server *server)
{
	g_clear_pointer(&server->answerer, answerer_destroy);
	core_destroy(server->core);
	shm_destroy(server->shm);
}

static void drain_sightings(struct server *server)
{
	struct sighting sighting;

	while (ring_take(server->shm->channels[0].sightings, &sighting, 1) == 1)
		core_sight(server->core, &sighting);
}

void server_settle(struct server *server)
{
	size_t count;

	core_step(server->core);

	const struct change *changes = core_changes(server->core, &count);

	for (size_t i = 0; i < count; i++)
		if (changes[i].kind == RECORD_JOB && !changes[i].erase)
			server->job_changed(server->owner, changes[i].job);
	core_committed(server->core);
	if (!core_publish(server->core))
		g_error("the device table is full");
}

static void save_no_path(void *context, size_t index, struct return_path *path)
{
	(void)context;
	(void)index;
	*path = (struct return_path){0};
}

/* Returns the size of the reply, if this was an event that gets one. */
static size_t decide(struct server *server)
{
	const struct channel *channel = &server->shm->channels[0];
	struct return_path path;
	struct answer answer;
	struct event event;

	if (ring_take(channel->events, &event, 1) == 0)
		return 0;
	if (core_handle(server->core, &event, &answer))
		ring_put(channel->answers, &answer, 1);
	server_settle(server);
	return answer_next_decided(server->answerer, server->datagram, &path,
	                           core_now(server->core));
}

void server_ask(struct server *server, const struct wire_request *request, struct wire_reply *reply)
{
	static const struct path_source paths = {save_no_path, NULL};
	struct datagram datagram = {.payload = server->datagram, .source = {{0xfd}}};

	datagram.size = wire_request_write(request, server->pad_to, server->datagram);
	answer_requests(server->answerer, &datagram, 1, &paths, core_now(server->core));
	if (request->header.type == WIRE_CHECKIN)
		drain_sightings(server);

	size_t decided = decide(server);

	if (wire_reply_read(server->datagram, decided > 0 ? decided : datagram.size, reply) !=
	    WIRE_VALID)
		g_error("the server did not answer a request of type %d", request->header.type);
	if (reply->header.type == WIRE_RETRY && reply->retry.pad_to > server->pad_to) {
		server->pad_to = reply->retry.pad_to;
		server_ask(server, request, reply);
	}
}
