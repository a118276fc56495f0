/* What a node's status does to the leader's timeouts, over a link on loopback. */
#include <unistd.h>

#include "sched/cluster/leader/leader_links.h"
#include "sched/cluster/link/messages.h"
#include "tests/sched/core/rig.h"

#define HEARTBEAT (10 * SECOND)

struct cluster {
	struct cluster_options options;
	struct membership membership;
	struct upgrade upgrade;
	_Atomic uint64_t progress;
	struct shm *shm;
	int listener;
	struct leader_links *links;
	struct command_source source;
	struct link *node;
};

/* Returns once the leader has answered the frame's last message, a command that makes no sense. */
static void deliver(struct cluster *cluster, GByteArray *frame)
{
	GQueue commands = G_QUEUE_INIT;
	struct codec reply;

	code_api_message(NEW_MESSAGE(frame, MESSAGE_COMMAND),
	                 &(struct api_message){1, TEXT_SPAN("")});
	link_send(cluster->node, frame);
	while (!link_next_frame(cluster->node, &reply)) {
		assert_true(link_write(cluster->node, NULL) && link_read(cluster->node, NULL));
		cluster->source.take(cluster->source.owner, &commands);
	}
	assert_int_equal(code_kind(&reply, 0), MESSAGE_RESPONSE);
}

static void link_node(struct cluster *cluster, struct rig *rig)
{
	static char name[] = "a";
	g_autoptr(GByteArray) frame = g_byte_array_new();
	uint16_t port = 0;

	*cluster = (struct cluster){
		.options = {.etcd.progress = &cluster->progress,
	                    .node = name,
	                    .election_ttl = 60000},
		.upgrade.version = LINK_VERSION,
		.shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true}),
		.listener = link_listen("127.0.0.1", &port, NULL),
	};
	cluster->links = leader_links_create(&cluster->options, &cluster->membership, cluster->shm,
	                                     cluster->listener, NULL);
	cluster->source = leader_links_commands(cluster->links, rig->core, &cluster->upgrade, NULL);
	cluster->node = link_connect("127.0.0.1", port, cluster->membership.link_key, NULL);
	code_hello(NEW_MESSAGE(frame, MESSAGE_HELLO),
	           &(struct hello){LINK_VERSION, TEXT_SPAN("b"), 0});
	deliver(cluster, frame);
}

static void send_status(struct cluster *cluster, bool is_catching_up)
{
	g_autoptr(GByteArray) frame = g_byte_array_new();

	if (is_catching_up)
		start_message(frame, MESSAGE_OFFERS_EARLY);
	code_node_status(NEW_MESSAGE(frame, MESSAGE_NODE_STATUS),
	                 &(struct node_status){.is_serving = !is_catching_up});
	deliver(cluster, frame);
}

static void unlink_node(struct cluster *cluster)
{
	link_close(cluster->node);
	cluster->source.close(cluster->source.owner);
	leader_links_destroy(cluster->links);
	close(cluster->listener);
	shm_destroy(cluster->shm);
}

/* That node cannot pass on a PING for a lease that it has not been sent yet. */
static void no_holder_is_silent_while_a_node_offers_early(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct job *job = open_job(rig, "'demand': 1, 'heartbeat_timeout': 10");
	struct cluster cluster;

	add_phones(rig, 1, 1, 1);
	gather(rig);
	link_node(&cluster, rig);
	for (int i = 0; i < 4; i++) {
		pass(rig, HEARTBEAT / 2);
		send_status(&cluster, true);
	}
	assert_int_equal(rig->core->model.leases, 1);
	for (int i = 0; i < 3; i++) {
		send_status(&cluster, false);
		pass(rig, HEARTBEAT / 2);
	}
	assert_int_equal(rig->core->model.leases, 0);
	assert_non_null(job->open);
	unlink_node(&cluster);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(no_holder_is_silent_while_a_node_offers_early),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
