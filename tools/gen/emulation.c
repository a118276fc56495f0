/* muster-gen fleet: carries the emulated devices' datagrams, over a network as bad as was asked. */
#include "dataplane/net/checksum.h"
#include "dataplane/wire/message.h"
#include "tools/gen/latency.h"
#include "tools/gen/modes.h"
#include "tools/gen/population.h"
#include "tools/gen/results.h"
#include "tools/gen/run.h"
#include "tools/gen/window.h"

#define WINDOW_SIZE 256

struct outgoing {
	uint16_t size;
	uint8_t bytes[MUSTER_DATAGRAM_MAX];
};

struct emulation {
	const struct options *options;
	struct transport *transport;
	struct population *population;
	GRand *random;
	struct window window;
	int64_t started;
	int64_t *checked_in_at; /* by device; 0 if its last request was of another kind */
	/* What the transport has not taken yet. */
	struct outgoing outbox[TRANSPORT_BURST];
	size_t outbox_count;
	uint64_t sent;
	uint64_t answered;
	uint64_t checkins;
	struct latency latency;
};

static bool happens(struct emulation *emulation, double probability)
{
	return probability > 0 && g_rand_double(emulation->random) < probability;
}

/* How many times a datagram arrives. */
static unsigned draw_copies(struct emulation *emulation)
{
	if (happens(emulation, emulation->options->loss))
		return 0;
	return 1 + happens(emulation, emulation->options->duplicate);
}

static int64_t device_time(const struct emulation *emulation, int64_t now)
{
	return (now - emulation->started) / NS_PER_MS;
}

static void fill_outbox(struct emulation *emulation, int64_t now)
{
	size_t space = MIN(window_space(&emulation->window, now), TRANSPORT_BURST);

	/* Bounded by turns and not by the outbox, which stays empty when everything is lost. */
	for (size_t turn = 0; turn < TRANSPORT_BURST && emulation->outbox_count + 2 <= space;
	     turn++) {
		struct outgoing *next = &emulation->outbox[emulation->outbox_count];
		uint32_t device;

		next->size = population_send(emulation->population, device_time(emulation, now),
		                             &device, next->bytes);
		if (next->size == 0)
			return;

		unsigned copies = draw_copies(emulation);

		emulation->checked_in_at[device] =
			wire_header_of(next->bytes)->type == WIRE_CHECKIN ? now : 0;
		if (copies == 2)
			next[1] = next[0];
		emulation->outbox_count += copies;
	}
}

/* Returns how many went. The rest wait, so a link that is down or full loses nothing. */
static size_t empty_outbox(struct emulation *emulation)
{
	struct packet packets[TRANSPORT_BURST];
	size_t count = emulation->outbox_count;

	if (count == 0)
		return 0;
	emulation->transport->reserve(emulation->transport, packets, count);
	for (size_t i = 0; i < count; i++) {
		const struct outgoing *datagram = &emulation->outbox[i];

		memcpy(packets[i].payload, datagram->bytes, datagram->size);
		packets[i].size = datagram->size;
		packets[i].sum = checksum_sum(datagram->bytes, datagram->size);
	}

	size_t sent = emulation->transport->send(emulation->transport, packets, count);

	emulation->outbox_count -= sent;
	memmove(emulation->outbox, emulation->outbox + sent,
	        emulation->outbox_count * sizeof(*emulation->outbox));
	emulation->window.out += sent;
	emulation->sent += sent;
	return sent;
}

static void deliver(struct emulation *emulation, const struct packet *packet, int64_t now)
{
	uint32_t device;

	if (!population_receive(emulation->population, device_time(emulation, now), packet->payload,
	                        packet->size, &device))
		return;
	emulation->answered++;
	if (emulation->checked_in_at[device] != 0) {
		emulation->checkins++;
		latency_record(&emulation->latency, now - emulation->checked_in_at[device]);
	}
}

static size_t receive_replies(struct emulation *emulation)
{
	struct packet packets[TRANSPORT_BURST];
	size_t count = emulation->transport->receive(emulation->transport, packets);
	int64_t now = clock_ns();

	window_note_replies(&emulation->window, count, now);
	for (size_t i = 0; i < count; i++)
		for (unsigned copies = draw_copies(emulation); copies > 0; copies--)
			deliver(emulation, &packets[i], now);
	return count;
}

static bool step(struct emulation *emulation, int64_t now, GError **error)
{
	fill_outbox(emulation, now);

	size_t sent = empty_outbox(emulation);

	if (receive_replies(emulation) > 0)
		return population_check(emulation->population, error);
	emulation->transport->idle(emulation->transport, sent > 0 ? 0 : NS_PER_MS);
	return true;
}

/* Takes the replies that are on their way, so that the totals and the log miss none. */
static void drain(struct emulation *emulation)
{
	while (emulation->window.out > 0 &&
	       clock_ns() - emulation->window.heard_at < WINDOW_PATIENCE_NS)
		if (receive_replies(emulation) == 0)
			emulation->transport->idle(emulation->transport, NS_PER_MS);
}

static void play(struct emulation *emulation, struct run *run, GError **error)
{
	for (int64_t now = run->started; run_continues(run, now); now = clock_ns())
		if (!step(emulation, now, error))
			return;
	drain(emulation);
	if (population_check(emulation->population, error) && emulation->answered == 0 &&
	    !run->interrupted && emulation->options->loss < 1)
		refuse_silence(emulation->options, error);
}

static json_t *results(const struct emulation *emulation, double seconds)
{
	const struct tally *tally = population_tally(emulation->population);
	json_t *summary = json_object();

	results_set_count(summary, "devices", tally->devices);
	results_set_count(summary, "assigned", tally->assigned);
	results_set_count(summary, "reported", tally->reported);
	results_set_count(summary, "gone", tally->gone);
	results_set_count(summary, "dropouts", tally->dropouts);
	results_set_count(summary, "sent", emulation->sent);
	results_set_count(summary, "answered", emulation->answered);
	results_set_count(summary, "checkins", emulation->checkins);
	results_set_count(summary, "rate", (double)emulation->checkins / seconds);
	results_set_real(summary, "seconds", seconds);
	json_object_set_new(summary, "latency_us", latency_to_json(&emulation->latency));
	return summary;
}

json_t *emulation_run(const struct options *options, const struct fleet_file *fleet,
                      struct transport *transport, GError **error)
{
	struct population *population = population_new(options, fleet, error);

	if (population == NULL)
		return NULL;

	struct run run = run_start(options->duration_ms);
	struct emulation emulation = {
		.options = options,
		.transport = transport,
		.population = population,
		.random = g_rand_new_with_seed(options->seed),
		.window.size = WINDOW_SIZE,
		.started = run.started,
		.checked_in_at = g_new0(int64_t, options->count),
	};

	play(&emulation, &run, error);

	json_t *summary = results(&emulation, (double)(clock_ns() - run.started) / NS_PER_SECOND);

	g_free(emulation.checked_in_at);
	g_rand_free(emulation.random);
	population_free(population);
	return summary;
}
