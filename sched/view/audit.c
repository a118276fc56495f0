/* The audit trail as JSON. */
#include "sched/view/audit.h"

#include "sched/view/common.h"

#define ENTRY_WALK_WORK 150
#define ENTRY_VIEW_WORK 6000
#define BYTE_VIEW_WORK 40

/* A node repeats an entry as soon as it has a leader again. */
#define RECENT_ENTRIES 16384

const char *const audit_subject_names[AUDIT_SUBJECTS] = {
	[AUDIT_OF_JOB] = "job",
	[AUDIT_OF_SERIES] = "series",
	[AUDIT_OF_DEVICE] = "device",
	[AUDIT_OF_NODE] = "node",
};

static const char *const roles[] = {
	[AUDIT_BY_ADMIN] = "admin",
	[AUDIT_BY_TENANT] = "tenant",
	[AUDIT_BY_SERVER] = NULL,
};

static const struct audit_record *record_at(GTreeNode *node)
{
	return &((const struct audit_entry *)g_tree_node_value(node))->record;
}

static bool blobs_are_equal(struct blob a, struct blob b)
{
	return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

/* NULL matches all. */
static bool matches(struct blob blob, const char *text)
{
	return text == NULL || blobs_are_equal(blob, (struct blob){text, strlen(text)});
}

/* "job" matches "job.finish". */
static bool matches_action(struct blob action, const char *wanted)
{
	const char *dot = memchr(action.bytes, '.', action.size);

	return matches(action, wanted) ||
	       (dot != NULL &&
	        matches((struct blob){action.bytes, dot - (const char *)action.bytes}, wanted));
}

static bool passes(const struct audit_record *record, const struct audit_filter *filter)
{
	return (!filter->needs_tenant || record->tenant.size > 0) &&
	       matches(record->tenant, filter->own_tenant) &&
	       matches(record->tenant, filter->tenant) &&
	       (filter->subject == NULL || record->subject_kind == filter->subject_kind) &&
	       matches(record->subject, filter->subject) && matches(record->token, filter->token) &&
	       record->time >= filter->since && record->time < filter->before &&
	       matches_action(record->action, filter->action);
}

static json_t *view_text(struct blob text)
{
	return text.size > 0 ? json_stringn(text.bytes, text.size) : json_null();
}

static json_t *view_time(int64_t milliseconds)
{
	g_autoptr(GDateTime) moment = g_date_time_new_from_unix_utc(milliseconds / 1000);
	g_autofree char *text = moment != NULL ? g_date_time_format(moment, "%FT%T") : NULL;

	return text != NULL ? json_sprintf("%s.%03dZ", text, (int)(milliseconds % 1000))
	                    : json_null();
}

static json_t *view_entry(const struct audit_record *record)
{
	json_t *entry = json_pack("{sI so so ss? so so}", "id", (json_int_t)record->id, "time",
	                          view_time(record->time), "token", view_text(record->token),
	                          "role", roles[record->actor], "action", view_text(record->action),
	                          "tenant", view_text(record->tenant));

	for (enum audit_subject kind = AUDIT_OF_JOB; kind < AUDIT_SUBJECTS; kind++)
		json_object_set_new(entry, audit_subject_names[kind],
		                    kind == record->subject_kind ? view_text(record->subject)
		                                                 : json_null());
	json_object_update_new(entry, json_pack("{sn sn sn s{} si}", "job_id", "round", "seat",
	                                        "changes", "omitted", 0));
	json_object_update_new(entry,
	                       json_loadb(record->details.bytes, record->details.size, 0, NULL));
	return entry;
}

/* It looks on past a full page, so that "next" is null unless there is more. */
json_t *view_audit(struct view_progress *progress, const struct core *core,
                   const struct audit_filter *filter, uint32_t limit)
{
	json_t *list = view_items(progress);
	GTreeNode *node =
		audit_seek(&core->model.audit, progress->next ?: filter->from, filter->is_backward);

	for (; node != NULL;
	     node = filter->is_backward ? g_tree_node_previous(node) : g_tree_node_next(node)) {
		const struct audit_record *record = record_at(node);

		progress->next = record->id;
		if (progress->work_left <= 0)
			return NULL;
		progress->work_left -= ENTRY_WALK_WORK;
		if (!passes(record, filter))
			continue;
		if (json_array_size(list) == limit)
			break;
		json_array_append_new(list, view_entry(record));
		view_count_items(progress, 1,
		                 ENTRY_VIEW_WORK + BYTE_VIEW_WORK * (int64_t)record->details.size);
	}
	return json_pack("{so so}", "entries", view_take_items(progress), "next",
	                 node != NULL ? json_integer((json_int_t)progress->next) : json_null());
}

bool audit_has_lately(const struct core *core, const struct audit_record *record)
{
	GTreeNode *node = g_tree_node_last(core->model.audit.entries);

	for (int i = 0; node != NULL && i < RECENT_ENTRIES;
	     i++, node = g_tree_node_previous(node)) {
		const struct audit_record *kept = record_at(node);

		if (kept->time == record->time && blobs_are_equal(kept->action, record->action) &&
		    blobs_are_equal(kept->subject, record->subject))
			return true;
	}
	return false;
}
