#include "tests/fuzz/pair/pair.h"

#include <sodium.h>
#include <sys/prctl.h>

#include "sched/cluster/follower/uplink.h"
#include "sched/cluster/leader/leader_links.h"
#include "sched/spec/attributes.h"
#include "tests/fuzz/connection.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pair/devices.h"

#define STEP_MS 200

/* The node gets a new link here, and with it a copy of a device table that has leases. */
#define RELINK_STEP 12

#define JOB(name, keys) "POST /v1/jobs\n\n{\"name\": \"" name "\", " keys "}"

/* Version 1 refuses some of these. */
static const struct {
	unsigned step;
	const char *text;
} requests[] = {
	{1, JOB("plain", "\"demand\": 2, \"auto\": true, \"heartbeat_timeout\": 1, "
                         "\"endpoint\": \"e:1\", \"payload\": \"p\", \"cooldown\": 1")},
	{1, JOB("gangs", "\"demand\": 4, \"gang_size\": 2, \"auto\": true, \"total_round\": 1, "
                         "\"public_constraint\": \"@ram:[4 +inf] | @ram:[0 1]\"")},
	{2, JOB("series", "\"demand\": 2, \"auto\": true, \"series\": \"s\", \"percent\": 90, "
                          "\"max_participation\": 2, \"min_separation\": 1, \"max_failures\": 5")},
	{2, JOB("farm", "\"demand\": 3, \"reuse\": true, \"confirm\": \"owner\", "
                        "\"max_attempts\": 1, \"skip_failed\": true, \"preemptible\": true")},
	{3, "PUT /v1/jobs/farm/rounds/1\n\n{\"payloads\": [\"a\", \"b\", \"c\"]}"},
	{3, JOB("typed", "\"demand\": 1, \"auto\": true, \"private_constraint\": {\"n\": 1}, "
                         "\"public_constraint\": \"@abis:{x86 | arm} -@country:{de}\"")},
	{5, "PUT /v1/revocations/00000000-0000-0000-0000-000000000007"},
	{7, "PATCH /v1/jobs/plain\n\n{\"payload\": \"q\", \"demand\": 3}"},
	{8, "GET /v1/jobs/gangs/rounds/1/seats"},
	{9, "PUT /v1/jobs/farm/rounds/1/seats/0\n\n{}"},
	{10, "GET /v1/stats"},
	{10, "GET /v1/jobs/plain/rounds/9?wait=closed&timeout=1"},
	{11, "PUT /v1/drain"},
	{12, "DELETE /v1/drain"},
	{14, "DELETE /v1/jobs/plain/rounds/1"},
	{14, "GET /v1/audit"},
	{15, "DELETE /v1/jobs/series?purge=true"},
	{15, "GET /v1/devices/7"},
	{16, "DELETE /v1/series/s"},
	{16, "GET /v1/jobs"},
	{17, "DELETE /v1/revocations/00000000-0000-0000-0000-000000000007"},
	{17, "DELETE /v1/jobs/gangs"},
};

struct pair {
	unsigned story;
	struct settings settings;
	struct cluster_options options;
	struct membership membership;
	struct control_status status;
	_Atomic uint64_t progress;
	struct leadership leadership;

	struct {
		struct shm *shm;
		struct turn turn;
		struct leader_links *links;
		struct upgrade upgrade;
		struct api *api; /* NULL unless it runs */
	} leader;

	struct {
		struct shm *shm;
		struct uplink uplink;
		struct api *api; /* NULL unless it runs */
		struct devices *devices;
		GPtrArray *connections;
	} node;
};

/* See ../meson.build. With these three, an input does the same each time. */
static int64_t now_ms;

__typeof__(g_get_monotonic_time) __wrap_g_get_monotonic_time;
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
__typeof__(randombytes_buf) __wrap_randombytes_buf;

gint64 __wrap_g_get_monotonic_time(void)
{
	return now_ms * G_TIME_SPAN_MILLISECOND;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)
		return __real_clock_gettime(clock, time);
	*time = (struct timespec){now_ms / 1000, now_ms % 1000 * 1000000};
	return 0;
}

void __wrap_randombytes_buf(void *const bytes, const size_t size)
{
	memset(bytes, 1, size);
}

static bool load_log(struct store *store, store_visitor *visit, void *context, GError **error)
{
	return log_index_visit(&((struct log_store *)store)->index, visit, context, error);
}

/* While a story is recorded: what its leader has committed in the present step. */
static GByteArray *committed;

static enum commit_outcome commit_to_log(struct store *store, const struct change *changes,
                                         size_t count, GError **error G_GNUC_UNUSED)
{
	struct log_store *log = (struct log_store *)store;
	GByteArray *items = g_byte_array_new();

	if (committed == NULL)
		log_index_copy_oldest(&log->index, items, 1, log->index.next);
	for (size_t i = 0; i < count; i++)
		pack_change(items, &changes[i]);
	if (committed != NULL)
		g_byte_array_append(committed, items->data, items->len);

	g_autoptr(GBytes) chunk = g_byte_array_free_to_bytes(items);

	REQUIRE(log_store_add(log, chunk));
	return COMMIT_STORED;
}

bool log_store_add(struct log_store *log, GBytes *chunk)
{
	return g_bytes_get_size(chunk) == 0 ||
	       log_index_add(&log->index, log->index.next, chunk) == CHUNK_TAKEN;
}

void log_store_init(struct log_store *log, unsigned story, unsigned step)
{
	static const struct store_operations operations = {load_log, commit_to_log, NULL};

	log->store = (struct store){.operations = &operations};
	log_index_init(&log->index);
	for (unsigned i = 0; i < step; i++)
		REQUIRE(log_store_add(log, story_recording(story)->committed[i]));
}

void log_store_free(struct log_store *log)
{
	log_index_free(&log->index);
}

static void discard(const char *domain G_GNUC_UNUSED, GLogLevelFlags level G_GNUC_UNUSED,
                    const char *message G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
}

static void set_attributes(struct attribute_list *list, unsigned story)
{
	attribute_list_init(list);
	REQUIRE(attribute_list_add_typed(list, "ram", ATTRIBUTE_NUMBER, NULL));
	if ((story & STORY_VERSION_1) == 0)
		REQUIRE(attribute_list_add_typed(list, "country", ATTRIBUTE_TEXT, NULL) &&
		        attribute_list_add_typed(list, "abis", ATTRIBUTE_TAGS, NULL));
}

struct pair *pair_create(unsigned story)
{
	static char name[] = "a";
	struct pair *pair = g_new0(struct pair, 1);

	/* A warning is the log of a link that was dropped. */
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
	if (getenv("FUZZ_LOG") == NULL)
		g_log_set_default_handler(discard, NULL);
	/* Clearing huge pages would take most of the time. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	g_random_set_seed(1);
	now_ms = 1000000;
	memory_link_renew();

	pair->story = story;
	settings_init(&pair->settings);
	pair->settings.mode = story & STORY_OFFLINE ? MODE_OFFLINE : MODE_ONLINE;
	pair->settings.waiting_room.capacity = 64;
	pair->settings.pacing.wanted = pair->settings.pacing.idle = STEP_MS;
	set_attributes(&pair->settings.attributes, story);
	pair->options = (struct cluster_options){
		.etcd.progress = &pair->progress, .node = name, .election_ttl = 5000};
	pair->leadership = (struct leadership){
		.term = 1, .version = story & STORY_VERSION_1 ? 1 : LINK_VERSION};
	return pair;
}

static struct shm *make_shm(void)
{
	struct shm *shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});

	REQUIRE(shm != NULL);
	return shm;
}

static bool reload(void *owner G_GNUC_UNUSED, int64_t asked G_GNUC_UNUSED,
                   struct core *core G_GNUC_UNUSED, GError **error)
{
	refuse(error, PROBLEM_CONFLICT, "there is no file");
	return true;
}

static bool rotate_secret(void *owner G_GNUC_UNUSED, GError **error)
{
	return refuse(error, PROBLEM_CONFLICT, "there is no etcd");
}

static json_t *name_secret(void *owner G_GNUC_UNUSED)
{
	return json_string("secret");
}

static void run_commands(void *pair)
{
	api_act(((struct pair *)pair)->leader.api);
}

/* As leader/term.c and control.c do it. */
bool pair_start_leader(struct pair *pair, struct store *store)
{
	struct turn *turn = &pair->leader.turn;
	struct shm *shm = pair->leader.shm = make_shm();
	g_autoptr(GError) error = NULL;

	pair->leader.links = leader_links_create(&pair->options, &pair->membership, shm, -1, NULL);
	*turn = (struct turn){.store = store, .run_commands = run_commands, .owner = pair};
	REQUIRE(turn_init(turn, shm, &pair->settings, (const uint8_t[CORE_SEED_SIZE]){1}, NULL));
	pair->leader.upgrade = (struct upgrade){.version = pair->leadership.version};
	core_keep_old_format(turn->core, pair->leadership.version == 1);
	if (!turn_start(turn, &error)) {
		REQUIRE(error != NULL);
		g_message("%s", error->message);
		return false;
	}
	shm_set_clock(shm, core_now(turn->core));

	struct command_source commands =
		leader_links_commands(pair->leader.links, turn->core, &pair->leader.upgrade, NULL);

	turn->intake = leader_links_intake(pair->leader.links);
	pair->leader.api = api_start_leader(
		&commands, &(struct api_context){.core = turn->core,
	                                         .shm = shm,
	                                         .status = &pair->status,
	                                         .secret = {rotate_secret, name_secret, NULL},
	                                         .reloader.try_reload = reload});
	return true;
}

static void step_leader(struct pair *pair)
{
	struct turn *turn = &pair->leader.turn;
	struct api *api = pair->leader.api;

	/* The version stays. */
	pair->leader.upgrade.checks = 0;
	core_set_time(turn->core, shm_now(pair->leader.shm));
	do {
		api_collect(api);
		turn_decide(turn);
		api_review(api, turn_seal(turn));
		REQUIRE(turn_settle(turn, NULL));
		api_respond(api);
	} while (turn->is_behind || api_is_busy(api));
}

static json_t *describe_cluster(void *owner G_GNUC_UNUSED)
{
	return json_pack("{ss}", "node", "a");
}

static int64_t count_holders(void *owner G_GNUC_UNUSED)
{
	return 0;
}

static void free_connection(void *connection)
{
	REQUIRE(((struct MHD_Connection *)connection)->status != 0);
	connection_clear(connection);
	g_free(connection);
}

/* As node.c does it. */
void pair_start_node(struct pair *pair)
{
	struct shm *shm = pair->node.shm = make_shm();

	REQUIRE(uplink_init(&pair->node.uplink, &pair->options, &pair->membership, shm,
	                    &pair->settings, NULL));
	pair->node.api =
		api_start(&(struct api_options){.socket = -1, .connections = 64},
	                  &(struct api_context){.kind = API_NODE,
	                                        .shm = shm,
	                                        .status = &pair->status,
	                                        .node = {.describe_cluster = describe_cluster,
	                                                 .count_holders = count_holders}},
	                  NULL);
	uplink_forward_commands(&pair->node.uplink, pair->node.api);
	pair->node.devices = devices_create(shm, &pair->settings.attributes);
	pair->node.connections = g_ptr_array_new_with_free_func(free_connection);
}

static void ask_node(struct pair *pair, unsigned step)
{
	struct uplink *uplink = &pair->node.uplink;

	uplink_receive(uplink, &pair->leadership);
	devices_ask(pair->node.devices, step);
	for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
		if (requests[i].step != step)
			continue;

		struct MHD_Connection *connection = g_new(struct MHD_Connection, 1);

		g_ptr_array_add(pair->node.connections, connection);
		connection_open(connection, requests[i].text);
	}
	uplink_send(uplink, false, 0, step);
}

static void answer_at_node(struct pair *pair, GBytes *frame)
{
	memory_link_deliver(NODE, frame);
	uplink_receive(&pair->node.uplink, &pair->leadership);
	devices_take_answers(pair->node.devices);
}

/* Leaves in `sent` what the sides have sent, or were given in its place. */
static void play(struct pair *pair, unsigned step, GBytes *frame, GBytes *sent[SIDES])
{
	now_ms += STEP_MS;
	if (step == RELINK_STEP)
		pair_interrupt(pair, 0);
	if (pair->node.api != NULL)
		ask_node(pair, step);
	sent[NODE] = pair->node.api != NULL ? memory_link_take(NODE) : g_bytes_ref(frame);
	if (pair->leader.api != NULL) {
		memory_link_deliver(LEADER, sent[NODE]);
		step_leader(pair);
	}
	sent[LEADER] = pair->leader.api != NULL ? memory_link_take(LEADER) : g_bytes_ref(frame);
	if (pair->node.api != NULL)
		answer_at_node(pair, sent[LEADER]);
}

void pair_play(struct pair *pair, unsigned step, GBytes *frame)
{
	GBytes *sent[SIDES];

	play(pair, step, frame, sent);
	g_bytes_unref(sent[LEADER]);
	g_bytes_unref(sent[NODE]);
}

void pair_interrupt(struct pair *pair, int64_t milliseconds)
{
	now_ms += milliseconds;
	pair->leadership.term++;
	memory_link_renew();
}

bool pair_node_serves(const struct pair *pair)
{
	return pair->node.uplink.mirror.serves;
}

void pair_destroy(struct pair *pair)
{
	if (pair->node.api != NULL) {
		devices_destroy(pair->node.devices);
		uplink_free(&pair->node.uplink);
		api_stop(pair->node.api);
		g_ptr_array_unref(pair->node.connections);
		shm_destroy(pair->node.shm);
	}
	g_clear_pointer(&pair->leader.api, api_stop);
	g_clear_pointer(&pair->leader.links, leader_links_destroy);
	turn_free(&pair->leader.turn);
	shm_destroy(pair->leader.shm);
	settings_clear(&pair->settings);
	g_free(pair);
}

bool story_can_resume(unsigned story, struct store *store)
{
	struct pair *pair = pair_create(story);
	bool starts = pair_start_leader(pair, store);

	pair_destroy(pair);
	return starts;
}

static void record(struct recording *recording, unsigned story)
{
	struct pair *pair = pair_create(story);
	struct log_store log;

	committed = g_byte_array_new();
	log_store_init(&log, story, 0);
	REQUIRE(pair_start_leader(pair, &log.store));
	pair_start_node(pair);
	for (unsigned step = 0; step < STORY_STEPS; step++) {
		GBytes *sent[SIDES];

		play(pair, step, NULL, sent);
		REQUIRE(pair_node_serves(pair));
		recording->sent[LEADER][step] = sent[LEADER];
		recording->sent[NODE][step] = sent[NODE];
		recording->committed[step] = g_bytes_new(committed->data, committed->len);
		g_byte_array_set_size(committed, 0);
	}
	REQUIRE(devices_have_reported(pair->node.devices));
	g_clear_pointer(&committed, g_byte_array_unref);
	pair_destroy(pair);
	log_store_free(&log);
}

const struct recording *story_recording(unsigned story)
{
	static struct recording recordings[STORIES];

	if (recordings[story].committed[0] == NULL)
		record(&recordings[story], story);
	return &recordings[story];
}

void story_seed(uint8_t choices, uint8_t step, GBytes *bytes)
{
	g_autoptr(GByteArray) seed = g_byte_array_append(g_byte_array_new(), &step, 1);

	g_byte_array_append(seed, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	fuzz_seed_with(choices, seed->data, seed->len);
}
