#include "sched/core/model/journal.h"

void journal_init(struct journal *journal)
{
	journal->changes = g_array_new(FALSE, FALSE, sizeof(struct change));
}

void journal_free(struct journal *journal)
{
	g_array_unref(journal->changes);
}

void journal_clear(struct journal *journal)
{
	g_array_set_size(journal->changes, 0);
}

/* A mark may be from an earlier commit, so it counts only if it leads back to the record. Pointers
 * to structures are all alike, so any member of the union will do for that. */
static struct change *place_for(struct journal *journal, struct journal_mark *mark,
                                const void *record)
{
	GArray *changes = journal->changes;

	if (mark->place < changes->len) {
		struct change *listed = &g_array_index(changes, struct change, mark->place);

		if (!listed->erase && listed->server == record)
			return listed;
	}
	mark->place = changes->len;
	g_array_set_size(changes, changes->len + 1);
	return &g_array_index(changes, struct change, mark->place);
}

void journal_write(struct journal *journal, struct journal_mark *mark, enum record_kind kind,
                   const void *record)
{
	*place_for(journal, mark, record) = (struct change){.kind = kind, .server = record};
}

void journal_erase(struct journal *journal, struct journal_mark *mark, enum record_kind kind,
                   const void *record)
{
	const struct change written = {.server = record};
	struct change erased = {.kind = kind, .erase = true, .key = {0}};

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
	*place_for(journal, mark, record) = erased;
}
