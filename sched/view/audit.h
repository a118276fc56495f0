/* Reading the audit trail. The rules of view.h hold here too. */
#pragma once

#include "sched/view/view.h"

/* An entry's key for each kind of subject, which is a parameter of the query too. */
extern const char *const audit_subject_names[AUDIT_SUBJECTS];

/* A text that is NULL lets every entry through. */
struct audit_filter {
	/* What the reader may see. */
	bool needs_tenant;
	const char *own_tenant;

	/* What it asks for. */
	const char *tenant;
	const char *token;
	const char *action; /* or what comes before its dot */
	const char *subject;
	enum audit_subject subject_kind;
	int64_t since; /* on the wall clock, in milliseconds */
	int64_t before;
	uint64_t from; /* an id */
	bool is_backward;
};

/* {"entries": [...], "next": ID or null} */
json_t *view_audit(struct view_progress *progress, const struct core *core,
                   const struct audit_filter *filter, uint32_t limit);

/* Whether one of the newest entries has the record's time, action and subject. */
bool audit_has_lately(const struct core *core, const struct audit_record *record);
