/* Where devices use up a budget at once, each node's share of it is its share of the cohort. */
#include "sched/cluster/leader/budget_split.h"
#include "tests/sched/core/rig.h"

#define NODES 3
#define SEATS 6000

struct cluster {
	struct rig *rig;
	struct budget_split *split;
	uint32_t offers[NODES];
	bool is_drained[NODES];
};

static struct cluster cluster_start(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct cluster cluster = {rig, .split = budget_split_create(rig->shm)};

	for (unsigned node = 0; node < NODES; node++)
		budget_split_add_node(cluster.split, node);
	return cluster;
}

static void sight(struct cluster *cluster, unsigned node, unsigned count, double ram)
{
	struct device_profile profile = {.values[RAM] = ram};

	for (unsigned i = 0; i < count; i++)
		budget_split_note_sighting(cluster->split, node, &profile);
}

static void send_shares(struct cluster *cluster)
{
	GByteArray *frames[CLUSTER_NODES_MAX] = {0};

	for (unsigned node = 0; node < NODES; node++)
		frames[node] = g_byte_array_new();
	budget_split_follow_plan(cluster->split);
	budget_split_send(cluster->split, cluster->rig->core, frames);
	for (unsigned node = 0; node < NODES; node++) {
		struct codec codec = codec_reader(frames[node]->data, frames[node]->len);
		struct budget_share share = {0};

		if (codec_has_more(&codec)) {
			assert_int_equal(code_kind(&codec, 0), MESSAGE_BUDGET_SHARE);
			code_budget_share(&codec, &share);
		}
		cluster->offers[node] = share.offers;
		g_byte_array_unref(frames[node]);
	}
}

/* Opens a round, and holds each node's part of its budget to these, within `slack`. */
static void assert_parts(struct cluster *cluster, const double parts[NODES], double slack)
{
	const struct job *job =
		open_job(cluster->rig, "'demand': %d, 'public_constraint': {'ram': 4}", SEATS);

	tick(cluster->rig);
	send_shares(cluster);
	for (unsigned node = 0; node < NODES; node++) {
		assert_int_equal(cluster->offers[node] == 0, cluster->is_drained[node]);
		assert_float_equal((double)cluster->offers[node] / job->listing->budget,
		                   parts[node], slack);
	}
	budget_split_destroy(cluster->split);
}

static void a_small_node_gets_no_more_for_each_device(void **state)
{
	struct cluster cluster = cluster_start(state);

	sight(&cluster, 0, 1800, 8);
	sight(&cluster, 1, 900, 8);
	sight(&cluster, 2, 300, 8);
	assert_parts(&cluster, (double[]){0.6, 0.3, 0.1}, 0.005);
}

static void a_node_whose_devices_came_a_moment_earlier_gets_its_part(void **state)
{
	struct cluster cluster = cluster_start(state);

	for (unsigned node = 0; node < NODES; node++) {
		sight(&cluster, node, 1000, 8);
		pass(cluster.rig, SECOND / 2);
		send_shares(&cluster);
	}
	assert_parts(&cluster, (double[]){1 / 3.0, 1 / 3.0, 1 / 3.0}, 0.03);
}

static void a_node_with_no_fitting_device_in_the_sample_gets_a_few_offers(void **state)
{
	struct cluster cluster = cluster_start(state);

	sight(&cluster, 0, 1000, 8);
	sight(&cluster, 1, 1000, 2);
	assert_parts(&cluster, (double[]){1, 0, 0}, 0.01);
}

static void a_drained_nodes_share_goes_to_the_others(void **state)
{
	struct cluster cluster = cluster_start(state);

	sight(&cluster, 0, 1800, 8);
	sight(&cluster, 1, 900, 8);
	sight(&cluster, 2, 300, 8);
	cluster.is_drained[0] = true;
	budget_split_set_drained(cluster.split, 0, true);
	assert_parts(&cluster, (double[]){0, 0.75, 0.25}, 0.005);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_small_node_gets_no_more_for_each_device),
		rig_test(a_node_whose_devices_came_a_moment_earlier_gets_its_part),
		rig_test(a_node_with_no_fitting_device_in_the_sample_gets_a_few_offers),
		rig_test(a_drained_nodes_share_goes_to_the_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
