/* Keeps the latest status of each node, and tells from it whether the node is well. */
#include "sched/cluster/leader/node_list.h"

/* A node that has been down for this long is taken to be gone for good. */
#define REMEMBERED_MS (3600 * 1000)

/* A node sends its status several times in this long. */
#define OVERDUE_MS 2000

static int by_name(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

GTree *node_list_create(void)
{
	return g_tree_new_full(by_name, NULL, g_free, g_free);
}

/* A node that restarts is back before its old link has timed out, and the newer link counts. */
void node_list_note(GTree *list, const char *name, struct listed_node node)
{
	const struct listed_node *known = g_tree_lookup(list, name);

	if (known == NULL || known->link_number <= node.link_number || !known->is_linked)
		g_tree_replace(list, g_strdup(name), g_memdup2(&node, sizeof(node)));
}

void node_list_inherit(GTree *list, const json_t *earlier, int64_t now)
{
	for (size_t i = 0; i < json_array_size(earlier); i++) {
		const json_t *line = json_array_get(earlier, i);
		const char *name = json_string_value(json_object_get(line, "name"));
		double age = json_number_value(json_object_get(line, "plan_age"));
		struct listed_node node = {.status.clock = now - (int64_t)(1000 * age),
		                           .version = announced_version(line)};

		if (name != NULL && node.version < LINK_VERSION)
			node_list_note(list, name, node);
	}
}

unsigned node_list_version(GTree *list)
{
	unsigned version = LINK_VERSION;

	for (GTreeNode *each = g_tree_node_first(list); each != NULL; each = g_tree_node_next(each))
		version = MIN(version,
		              ((const struct listed_node *)g_tree_node_value(each))->version);
	return version;
}

bool node_list_note_refusal(GTree *list, const char *name, struct listed_node node)
{
	const struct listed_node *known = g_tree_lookup(list, name);
	bool is_news = known == NULL || known->link_number == 0 || known->version != node.version;

	node_list_note(list, name, node);
	return is_news;
}

static const char *state_of(const struct listed_node *node, int64_t age)
{
	if (!node->is_linked)
		return "down";
	if (age > OVERDUE_MS)
		return "silent";
	return node->status.is_serving ? "serving" : "catching_up";
}

char *node_list_text(GTree *list, int64_t now, uint64_t settings_digest)
{
	json_auto_t *nodes = json_array();
	const char *forgotten = NULL;

	for (GTreeNode *each = g_tree_node_first(list); each != NULL;
	     each = g_tree_node_next(each)) {
		const struct listed_node *node = g_tree_node_value(each);
		const struct node_status *status = &node->status;
		int64_t age = MAX(now - status->clock, 0);

		if (age > REMEMBERED_MS)
			forgotten = g_tree_node_key(each);
		json_array_append_new(
			nodes, json_pack("{ss ss sb sb so sb sI sI sI si so}", "name",
		                         g_tree_node_key(each), "state", state_of(node, age),
		                         "cut_off", node->is_cut_off, "drained",
		                         node->is_linked && status->is_drained, "plan_age",
		                         json_real((double)age / 1000), "same_settings",
		                         status->settings_digest == settings_digest, "checkins",
		                         (json_int_t)status->checkins, "waiting",
		                         (json_int_t)status->waiting, "link_bytes",
		                         (json_int_t)node->traffic, "version", (int)node->version,
		                         "standby_lag",
		                         node->is_linked && status->has_standby
		                                 ? json_real((double)status->standby_lag / 1000)
		                                 : json_null()));
	}
	if (forgotten != NULL)
		g_tree_remove(list, forgotten);
	return json_dumps(nodes, JSON_COMPACT);
}
