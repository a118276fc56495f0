/*
 * A standby on a real etcd. The rig's core writes the log, and whatever the standby has seen of it,
 * a start from its index must give the core that a cold load gives.
 */
#include "tests/sched/core/memory_store.h"
#include "tests/sched/core/rig.h"
#include "tests/sched/store/etcd/real_etcd.h"

#include <signal.h>
#include <sys/wait.h>

#include "sched/cluster/leader/standby.h"
#include "sched/cluster/membership/election.h"
#include "sched/cluster/membership/join.h"
#include "sched/store/etcd/etcd_store.h"
#include "sched/store/etcd/shared.h"

#define PATIENCE (60 * G_TIME_SPAN_SECOND)
#define PHONES 40

static struct real_etcd etcd;

struct cluster {
	struct cluster_options options;
	char *prefix;
	struct standby *standby; /* or NULL */
};

static int start_etcd(void **state G_GNUC_UNUSED)
{
	real_etcd_start(&etcd, "");
	return 0;
}

static int stop_etcd(void **state G_GNUC_UNUSED)
{
	real_etcd_stop(&etcd);
	return 0;
}

static int make_cluster(void **state)
{
	static int clusters;
	struct cluster *cluster = g_new0(struct cluster, 1);

	cluster->options.etcd = etcd.access;
	cluster->options.etcd.shared = etcd_shared_create(NULL);
	cluster->options.name = g_strdup_printf("test-%d", clusters++);
	cluster->prefix = cluster_key(&cluster->options, "");
	*state = cluster;
	return 0;
}

static int free_cluster(void **state)
{
	struct cluster *cluster = *state;

	g_clear_pointer(&cluster->standby, standby_stop);
	etcd_shared_destroy(cluster->options.etcd.shared);
	g_free(cluster->options.name);
	g_free(cluster->prefix);
	g_free(cluster);
	return 0;
}

/* Cold if `index` is NULL. */
static struct store *open_store(const struct cluster *cluster, struct log_index *index)
{
	g_autoptr(GError) error = NULL;
	struct store *store = etcd_store_open_warm(&etcd.access, cluster->prefix,
	                                           (struct etcd_fence){"/none", 0}, index, &error);

	if (store == NULL)
		fail_msg("%s", error->message);
	return store;
}

/* The keys of the log and its head, as a snapshot of etcd would have them. */
static json_t *take_snapshot(const struct cluster *cluster)
{
	g_autofree char *end = g_strconcat(cluster->prefix, "m", NULL);

	return real_etcd_call(&etcd, "kv/range",
	                      json_pack("{so so}", "key", etcd_text(cluster->prefix), "range_end",
	                                etcd_text(end)));
}

static void put_back(const struct cluster *cluster, const json_t *snapshot)
{
	g_autofree char *end = g_strconcat(cluster->prefix, "m", NULL);
	const json_t *pairs = json_object_get(snapshot, "kvs");

	real_etcd_perform(&etcd, etcd_delete(cluster->prefix, end));
	/* The head sorts first, and goes in last. */
	for (size_t i = json_array_size(pairs); i-- > 0;) {
		const json_t *pair = json_array_get(pairs, i);

		json_decref(real_etcd_call(&etcd, "kv/put",
		                           json_pack("{sO sO}", "key", json_object_get(pair, "key"),
		                                     "value", json_object_get(pair, "value"))));
	}
}

static void commit_leases(struct store *store, uint64_t first, size_t count, uint32_t seat)
{
	g_autofree struct lease_record *leases = g_new0(struct lease_record, count);
	g_autofree struct change *changes = g_new(struct change, count);

	for (size_t i = 0; i < count; i++) {
		leases[i] = (struct lease_record){.token.serial = first + i, .seat = seat};
		changes[i] = (struct change){RECORD_LEASE, .lease = &leases[i]};
	}
	assert_int_equal(store_commit(store, changes, count, NULL), COMMIT_STORED);
}

static void write_leases(const struct cluster *cluster, uint64_t first, size_t count, uint32_t seat)
{
	struct store *store = open_store(cluster, NULL);

	commit_leases(store, first, count, seat);
	store_close(store);
}

static void start_standby(struct cluster *cluster)
{
	cluster->standby = standby_start(&cluster->options, &(struct membership){0});
}

/* Until it has had the whole log at some time after this call began. */
static void await_standby(const struct cluster *cluster)
{
	int64_t began = g_get_monotonic_time();

	for (;; g_usleep(5 * G_TIME_SPAN_MILLISECOND)) {
		int64_t waited = g_get_monotonic_time() - began;
		int64_t lag = standby_lag(cluster->standby);

		if (lag != STANDBY_COLD && (lag + 1) * G_TIME_SPAN_MILLISECOND < waited)
			return;
		assert_true(waited < PATIENCE);
	}
}

static bool name_lease(void *text, const struct change *record, GError **error G_GNUC_UNUSED)
{
	g_string_append_printf(text, "%d@%u ", (int)record->lease->token.serial,
	                       record->lease->seat);
	return true;
}

/* Looks at the index itself, with no term to bring it up to date. */
static void assert_standby_has(const struct cluster *cluster, const char *leases)
{
	g_autoptr(GString) found = g_string_new(NULL);

	await_standby(cluster);
	assert_true(log_index_visit(standby_lend(cluster->standby), name_lease, found, NULL));
	standby_give_back(cluster->standby);
	assert_string_equal(found->str, leases);
}

static void it_follows_the_log_and_writes_nothing(void **state)
{
	struct cluster *cluster = *state;
	struct store *store = open_store(cluster, NULL);

	commit_leases(store, 1, 2, 0);

	int64_t revision = real_etcd_perform(&etcd, etcd_get("/"));

	start_standby(cluster);
	assert_standby_has(cluster, "1@0 2@0 ");
	assert_int_equal(real_etcd_perform(&etcd, etcd_get("/")), revision);
	commit_leases(store, 2, 2, 1);
	assert_standby_has(cluster, "1@0 2@1 3@1 ");
	store_close(store);
}

/* The first chunk is spoiled once the standby has it, so a term that read it would fail. */
static void a_term_reads_only_the_tail_and_its_node_follows_again(void **state)
{
	struct cluster *cluster = *state;
	struct store *other = open_store(cluster, NULL);
	g_autofree char *first = g_strconcat(cluster->prefix, "log/0000000000000000", NULL);

	commit_leases(other, 1, 1, 0);
	commit_leases(other, 2, 1, 0);
	start_standby(cluster);
	await_standby(cluster);
	real_etcd_perform(&etcd, etcd_put(first, etcd_text("\x7f"), 0));

	struct log_index *index = standby_lend(cluster->standby);

	commit_leases(other, 3, 1, 0);

	struct store *term = open_store(cluster, index);

	commit_leases(term, 4, 1, 0);
	store_close(term);
	standby_give_back(cluster->standby);

	/* The other leader's first try only finds out that it must claim the log again. */
	assert_int_not_equal(
		store_commit(other, &(struct change){RECORD_LEASE, true, .key = {0}}, 1, NULL),
		COMMIT_STORED);
	commit_leases(other, 5, 1, 0);
	store_close(other);
	assert_standby_has(cluster, "1@0 2@0 3@0 4@0 5@0 ");
}

/* While the index is lent the standby sees nothing, so it never sees the head go back. */
static void a_log_that_was_put_back_and_written_again_is_read_afresh(void **state)
{
	struct cluster *cluster = *state;

	write_leases(cluster, 1, 1, 0);

	json_auto_t *snapshot = take_snapshot(cluster);

	write_leases(cluster, 2, 1, 0);
	start_standby(cluster);
	assert_standby_has(cluster, "1@0 2@0 ");
	standby_lend(cluster->standby);
	put_back(cluster, snapshot);
	write_leases(cluster, 3, 1, 0);
	write_leases(cluster, 4, 1, 0);
	standby_give_back(cluster->standby);
	assert_standby_has(cluster, "1@0 3@0 4@0 ");
	put_back(cluster, snapshot);
	assert_standby_has(cluster, "1@0 ");
}

static void it_has_memory_ready_for_the_leases_that_there_are(void **state)
{
	struct cluster *cluster = *state;
	size_t used[2];

	start_standby(cluster);
	for (int is_large = 0; is_large < 2; is_large++) {
		write_leases(cluster, 1, is_large ? 20000 : 1, 0);
		await_standby(cluster);
		standby_lend(cluster->standby);

		struct shm *shm = standby_take_shm(cluster->standby);

		assert_int_equal(device_table_count(shm->devices), 0);
		used[is_large] = region_used(shm->region, ARENA_DEVICES);
		shm_destroy(shm);
		standby_give_back(cluster->standby);
	}
	assert_in_range(used[1] - used[0], 20000 * sizeof(void *), 20000 * 64);
}

/* Its threads may run on for a moment after the signal is sent. */
static void pause_etcd(void)
{
	kill(etcd.process, SIGSTOP);
	assert_int_equal(waitpid(etcd.process, NULL, WUNTRACED), etcd.process);
}

/* etcd stays silent until they have returned. */
static void nobody_waits_for_a_standby_that_waits_for_etcd(void **state)
{
	struct cluster *cluster = *state;

	pause_etcd();
	start_standby(cluster);
	g_usleep(50 * G_TIME_SPAN_MILLISECOND);
	assert_int_equal(standby_lag(cluster->standby), STANDBY_COLD);
	assert_int_equal(standby_lend(cluster->standby)->next, 0);
	standby_give_back(cluster->standby);
	g_clear_pointer(&cluster->standby, standby_stop);
	kill(etcd.process, SIGCONT);
}

static void a_cold_node_leads_only_after_a_warm_one_has_had_its_chance(void **state)
{
	struct cluster *cluster = *state;

	/* A new cluster needs over half of the endpoints, and nothing listens at the first. */
	cluster->options.etcd.endpoints++;
	cluster->options.node = "cold";
	cluster->options.election_ttl = 60000;
	assert_true(
		join_await(&(struct membership){0}, &cluster->options, &(unsigned){0}, -1, NULL));
	pause_etcd();

	int64_t began = g_get_monotonic_time();
	struct election *election = election_start(&cluster->options, "127.0.0.1", 1);

	election_stand(election, false);
	kill(etcd.process, SIGCONT);
	while (!election_outcome(election).is_ours) {
		assert_true(g_get_monotonic_time() - began < PATIENCE);
		g_usleep(5 * G_TIME_SPAN_MILLISECOND);
	}
	assert_true(g_get_monotonic_time() - began >= G_TIME_SPAN_SECOND);
	election_stop(election);
}

/* The seeded test. It moves the index as the standby's thread does, so that a seed repeats. */

struct world {
	struct store store; /* first, so that it leads back here; what the rig's core commits to */
	struct cluster *cluster;
	GRand *random;
	struct rig *rig;
	struct store *leader;
	struct etcd_log log; /* the follower's */
	struct log_index index;
	int chunks_left; /* before the follower's present read breaks off */
	json_t *snapshot;
};

static int draw(const struct world *world, int limit)
{
	return g_rand_int_range(world->random, 0, limit);
}

static bool load_log(struct store *store, store_visitor *visitor, void *context, GError **error)
{
	return store_load(((struct world *)store)->leader, visitor, context, error);
}

static enum commit_outcome commit_to_log(struct store *store, const struct change *changes,
                                         size_t count, GError **error)
{
	struct world *world = (struct world *)store;

	memory_store_commit(world->rig->rows, changes, count);
	return store_commit(world->leader, changes, count, error);
}

static bool follow_chunk(void *context, int64_t number, GBytes *chunk, GError **error G_GNUC_UNUSED)
{
	struct world *world = context;

	return world->chunks_left-- > 0 &&
	       log_index_add(&world->index, number, chunk) == CHUNK_TAKEN;
}

static void follow(struct world *world)
{
	struct etcd_log *log = &world->log;

	world->chunks_left = draw(world, 3) == 0 ? draw(world, 10) : INT_MAX;
	assert_true(etcd_log_look(log, NULL));
	etcd_log_read(log, log_index_resume(&world->index, log->first, log->next), follow_chunk,
	              world, NULL);
}

static bool pack_record(void *bytes, const struct change *record, GError **error G_GNUC_UNUSED)
{
	pack_change(bytes, record);
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return true;
}

static void add_json(GByteArray *bytes, json_t *value)
{
	g_autofree char *text = json_dumps(value, JSON_SORT_KEYS);

	g_byte_array_append(bytes, (const uint8_t *)text, strlen(text));
	json_decref(value);
}

/* Its records, and all that the core which starts from them shows to owners and to workers. */
static GBytes *describe_start(struct world *world, struct store *store)
{
	GByteArray *bytes = g_byte_array_new();
	struct shm *shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});
	struct turn turn = {0};

	assert_true(store_load(store, pack_record, bytes, NULL));
	assert_true(
		turn_init(&turn, shm, &world->rig->settings, (uint8_t[CORE_SEED_SIZE]){0}, NULL));
	assert_true(turn_restore(&turn, store, NULL));
	turn_take(&turn);
	add_json(bytes, view_stats(turn.core));
	EACH_JOB(job, &turn.core->model, kept) {
		add_json(bytes, view_job(turn.core, job));
		EACH_ROUND(round, job) {
			add_json(bytes, view_seats(round, 0, PHONES));
			EACH_LEASE(lease, round)
				g_byte_array_append(bytes, (const uint8_t *)&lease->shared.shown,
				                    sizeof(lease->shared.shown));
		}
	}
	turn_free(&turn);
	shm_destroy(shm);
	return g_byte_array_free_to_bytes(bytes);
}

/* The follower wins, and then a node that has just started. */
static void change_leader(struct world *world)
{
	store_close(world->leader);
	world->leader = open_store(world->cluster, &world->index);

	g_autoptr(GBytes) warm = describe_start(world, world->leader);

	store_close(world->leader);
	world->leader = open_store(world->cluster, NULL);

	g_autoptr(GBytes) cold = describe_start(world, world->leader);
	g_autoptr(GBytes) written = describe_start(world, &world->rig->store);

	assert_true(g_bytes_equal(warm, cold));
	/* Both have come through an index, so they are held to a store that has none too. */
	assert_true(g_bytes_equal(warm, written));
	restart(world->rig);
}

static bool keep_row(void *rows, const struct change *record, GError **error G_GNUC_UNUSED)
{
	memory_store_commit(rows, record, 1);
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return true;
}

/* Nothing of it is left, but the log is long now, and its start is soon dropped. */
static void lengthen_log(struct world *world)
{
	static const uint8_t bytes[600 << 10];
	struct input_record input = {{UINT32_MAX, 1, 0}, {bytes, sizeof(bytes)}};
	struct change changes[] = {{RECORD_INPUT, .input = &input},
	                           {RECORD_INPUT, .input = &input},
	                           {RECORD_INPUT, true, .key.part = input.key}};

	assert_int_equal(store_commit(world->leader, changes, G_N_ELEMENTS(changes), NULL),
	                 COMMIT_STORED);
}

static void act(struct world *world)
{
	static const char *const keys[] = {"'reuse': true", "'gang_size': 2", "'cooldown': '5s'",
	                                   "'max_participation': 3", "'exec_timeout': '2s'"};
	struct rig *rig = world->rig;
	struct phone *phone = phone_at(rig, draw(world, PHONES));
	int choice = draw(world, 40);

	if (choice < 2 && rig->core->model.unfinished.length < 4)
		assert_non_null(try_submit(rig, "'demand': %d, 'auto': true, 'total_round': 3, %s",
		                           2 + 2 * draw(world, 4),
		                           keys[draw(world, G_N_ELEMENTS(keys))]));
	else if (choice == 2)
		rig->now += draw(world, 3) == 0 ? 100 * SECOND : draw(world, 3000);
	else if (choice == 3)
		leave(rig, phone);
	else if (phone->state == WORKING)
		(choice < 10 ? report_failure : report)(rig, phone);
	else
		visit(rig, phone);
	settle(rig);
}

/* Another node leads afterwards, so the follower's index is left with the history that was lost.
 * The new one may outgrow that before the follower looks again. */
static void restore_snapshot(struct world *world)
{
	follow(world);
	put_back(world->cluster, world->snapshot);
	store_close(world->leader);
	world->leader = open_store(world->cluster, NULL);
	g_tree_remove_all(world->rig->rows);
	assert_true(store_load(world->leader, keep_row, world->rig->rows, NULL));
	restart(world->rig);
	if (draw(world, 3) == 0)
		return;
	while (etcd_log_look(&world->log, NULL) && world->log.next < world->index.next)
		act(world);
}

static void run_seed(uint32_t seed)
{
	static const struct store_operations operations = {load_log, commit_to_log, NULL};
	struct world world = {.store.operations = &operations,
	                      .random = g_rand_new_with_seed(seed)};
	void *cluster;
	void *rig;

	make_cluster(&cluster);
	rig_setup(&rig);
	world.cluster = cluster;
	world.rig = rig;
	if (seed % 2 == 1) {
		g_autofree char *head = cluster_key(&world.cluster->options, "head");

		real_etcd_perform(&etcd, etcd_put(head, etcd_text("{\"format\": 1}"), 0));
	}
	world.leader = open_store(cluster, NULL);
	etcd_log_init(&world.log, &etcd.access, world.cluster->prefix, (struct etcd_fence){0});
	log_index_init(&world.index);
	world.rig->turn.store = &world.store;
	world.rig->settings.keep.seats = 0;
	start(&rig, MODE_ONLINE, "['gang']");
	add_phones(rig, PHONES, 1, 1);
	for (int step = 0; step < 300; step++) {
		int choice = draw(&world, 100);

		if (choice < 6) {
			follow(&world);
		} else if (choice < 10) {
			change_leader(&world);
		} else if (choice == 10) {
			lengthen_log(&world);
		} else if (choice < 13 && world.snapshot == NULL) {
			world.snapshot = take_snapshot(cluster);
		} else if (choice < 13) {
			restore_snapshot(&world);
			g_clear_pointer(&world.snapshot, json_decref);
		} else {
			act(&world);
		}
	}
	change_leader(&world);
	json_decref(world.snapshot);
	store_close(world.leader);
	log_index_free(&world.index);
	etcd_log_free(&world.log);
	rig_teardown(&rig);
	free_cluster(&cluster);
	g_rand_free(world.random);
}

static void a_warm_start_gives_the_core_that_a_cold_one_gives(void **state G_GNUC_UNUSED)
{
	for (uint32_t seed = 0; seed < (g_getenv("MUSTER_LONG") != NULL ? 60 : 4); seed++)
		run_seed(seed);
}

#define IN_A_CLUSTER(test) cmocka_unit_test_setup_teardown(test, make_cluster, free_cluster)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_A_CLUSTER(it_follows_the_log_and_writes_nothing),
		IN_A_CLUSTER(a_term_reads_only_the_tail_and_its_node_follows_again),
		IN_A_CLUSTER(a_log_that_was_put_back_and_written_again_is_read_afresh),
		IN_A_CLUSTER(it_has_memory_ready_for_the_leases_that_there_are),
		IN_A_CLUSTER(nobody_waits_for_a_standby_that_waits_for_etcd),
		IN_A_CLUSTER(a_cold_node_leads_only_after_a_warm_one_has_had_its_chance),
		cmocka_unit_test(a_warm_start_gives_the_core_that_a_cold_one_gives),
	};

	return cmocka_run_group_tests(tests, start_etcd, stop_etcd);
}
