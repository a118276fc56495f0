/* A worker's loop, over the network's packets. Each reply is audited as it leaves. */
#include "dataplane/wire/request.h"
#include "tests/system/world.h"

/* What a worker keeps of a request as its return path. */
struct sender {
	uint64_t named_lease;
	uint8_t type;
	uint8_t phone;
	uint8_t host;
};

static void reply(struct world *world, struct packet *packet, const struct sender *sender)
{
	packet->is_reply = true;
	packet->phone = sender->phone;
	packet->host = sender->host;
	audit_reply(world, packet, sender->type, sender->named_lease);
	network_send(world, packet);
}

static struct sender sender_of(const struct packet *packet)
{
	struct packet plain = *packet;
	struct wire_request request;

	((struct wire_header *)plain.bytes)->key = 0;
	require(wire_request_read(plain.bytes, packet->size, &request) == WIRE_VALID);

	bool names_lease =
		request.header.type != WIRE_CHECKIN && request.header.type != WIRE_ACCEPT;

	return (struct sender){names_lease ? request.lease.serial : 0, request.header.type,
	                       packet->phone, packet->host};
}

static void save_path(void *senders, size_t index, struct return_path *path)
{
	memcpy(path, (struct sender *)senders + index, sizeof(struct sender));
}

static size_t answer_burst(struct world *world, struct answerer *answerer, unsigned worker,
                           int64_t now)
{
	struct packet *packets[BURST_MAX];
	struct datagram burst[BURST_MAX];
	struct sender senders[BURST_MAX];
	size_t count = 0;

	for (; count < BURST_MAX; count++) {
		struct packet *packet = packets[count] = network_take_request(world, worker);

		if (packet == NULL)
			break;
		senders[count] = sender_of(packet);
		burst[count] = (struct datagram){.payload = packet->bytes,
		                                 .size = packet->size,
		                                 .source = {{0xfd, packet->phone, packet->host}}};
	}
	answer_requests(answerer, burst, count, &(struct path_source){save_path, senders}, now);
	for (size_t i = 0; i < count; i++) {
		packets[i]->size = burst[i].size;
		if (burst[i].size > 0)
			reply(world, packets[i], &senders[i]);
		g_free(packets[i]);
	}
	return count;
}

static void send_decided(struct world *world, struct answerer *answerer, int64_t now)
{
	struct packet packet;
	struct return_path path;
	struct sender sender;

	while ((packet.size = answer_next_decided(answerer, packet.bytes, &path, now)) > 0) {
		memcpy(&sender, &path, sizeof(sender));
		reply(world, &packet, &sender);
	}
}

bool worker_answer(struct world *world, struct answerer *answerer, unsigned worker, int64_t now)
{
	size_t requests = answer_burst(world, answerer, worker, now);

	send_decided(world, answerer, now);
	return requests > 0;
}
