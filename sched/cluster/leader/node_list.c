#include "sched/cluster/leader/peer.h"

/* A node that has been down for this long is taken to be gone for good. */
#define REMEMBERED_MS (3600 * 1000)

/* A node sends its status several times in this long. */
#define OVERDUE_MS 2000

struct line {
	struct node_status status;
	uint64_t peer;
	uint64_t traffic;
	bool is_linked;
};

struct roster {
	GTree *lines; /* by name */
};

static int by_name(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

struct roster *roster_create(void)
{
	struct roster *roster = g_new(struct roster, 1);

	roster->lines = g_tree_new_full(by_name, NULL, g_free, g_free);
	return roster;
}

void roster_destroy(struct roster *roster)
{
	g_tree_unref(roster->lines);
	g_free(roster);
}

/* A node that restarts is back before its old link has timed out. */
void roster_note(struct roster *roster, const struct peer *peer, bool is_linked)
{
	const struct line *known = g_tree_lookup(roster->lines, peer->name);
	struct line line = {peer->status, peer->number, link_traffic(peer->link), is_linked};

	if (known == NULL || known->peer <= peer->number || !known->is_linked)
		g_tree_replace(roster->lines, g_strdup(peer->name), g_memdup2(&line, sizeof(line)));
}

static const char *state_of(const struct line *line, int64_t age)
{
	if (!line->is_linked)
		return "down";
	if (age > OVERDUE_MS)
		return "silent";
	return line->status.is_current ? "serving" : "catching_up";
}

char *roster_text(struct roster *roster, int64_t now, uint64_t settings_digest)
{
	json_auto_t *nodes = json_array();
	const char *forgotten = NULL;

	for (GTreeNode *each = g_tree_node_first(roster->lines); each != NULL;
	     each = g_tree_node_next(each)) {
		const struct line *line = g_tree_node_value(each);
		const struct node_status *status = &line->status;
		int64_t age = MAX(now - status->clock, 0);

		if (age > REMEMBERED_MS)
			forgotten = g_tree_node_key(each);
		json_array_append_new(
			nodes,
			json_pack("{ss ss so sb sI sI sI}", "name", g_tree_node_key(each), "state",
		                  state_of(line, age), "plan_age", json_real((double)age / 1000),
		                  "same_settings", status->settings_digest == settings_digest,
		                  "checkins", (json_int_t)status->checkins, "waiting",
		                  (json_int_t)status->waiting, "link_bytes",
		                  (json_int_t)line->traffic));
	}
	if (forgotten != NULL)
		g_tree_remove(roster->lines, forgotten);
	return json_dumps(nodes, JSON_COMPACT);
}
