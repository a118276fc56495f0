/* The journal lists each record that has changed since the last commit, once. */
#include "sched/core/model/model.h"

/* A mark may be from an earlier commit, so it counts only if it leads back to the record. Pointers
 * to structures are all alike, so any member of the union will do for that. */
static struct change *change_for(GArray *journal, struct journal_mark *mark, const void *record)
{
	if (mark->index < journal->len) {
		struct change *listed = &g_array_index(journal, struct change, mark->index);

		if (!listed->erase && listed->server == record)
			return listed;
	}
	mark->index = journal->len;
	g_array_set_size(journal, journal->len + 1);
	return &g_array_index(journal, struct change, mark->index);
}

void journal_write(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record)
{
	*change_for(model->journal, mark, record) = (struct change){.kind = kind, .server = record};
}

void journal_erase(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record)
{
	const struct change written = {.server = record};
	struct change erased = {.kind = kind, .erase = true, .key = {0}};

	assert(kind != RECORD_SERVER);
	if (kind == RECORD_JOB) {
		erased.key.job = written.job->id;
	} else if (kind == RECORD_ROUND) {
		erased.key.job = written.round->job;
		erased.key.number = written.round->number;
	} else if (kind == RECORD_REVOCATION) {
		erased.key.device = written.revocation->device;
	} else {
		erased.key.serial = written.lease->token.serial;
	}
	*change_for(model->journal, mark, record) = erased;
}
