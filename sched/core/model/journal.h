/* The records that changed since the last commit, each listed once. */
#pragma once

#include "sched/core/model/records.h"

struct journal {
	GArray *changes; /* struct change */
};

/* Where a record was last listed. Its owner keeps this, zeroed at first. */
struct journal_mark {
	uint32_t place;
};

void journal_init(struct journal *journal);
void journal_free(struct journal *journal);
void journal_clear(struct journal *journal);

/* `record` is of that kind, and stays put until the journal is cleared or it is erased. */
void journal_write(struct journal *journal, struct journal_mark *mark, enum record_kind kind,
                   const void *record);
void journal_erase(struct journal *journal, struct journal_mark *mark, enum record_kind kind,
                   const void *record);
