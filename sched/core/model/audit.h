/*
 * The audit trail: who changed what, in the order that they did. An entry goes when keep.audit is
 * over, or earlier if memory is short. Memory is counted by account, so that whoever makes many
 * entries loses their own.
 */
#pragma once

#include "sched/core/model/objects.h"

/* One account may take this part of keep.audit_memory. */
#define AUDIT_ACCOUNT_PARTS 8

struct model;

/* One allocation, with the bytes that the record points to. */
struct audit_entry {
	struct audit_record record;
	struct audit_account *account;
	struct audit_entry *next; /* in its account */
	struct journal_mark mark;
	uint32_t cost; /* in bytes of memory */
	char text[];
};

struct audit_trail {
	GTree *entries;        /* each is its own key, in order of id */
	GHashTable *accounts;  /* those that have an entry */
	struct pqueue by_size; /* the same, largest first */
	size_t bytes;
	uint64_t dropped; /* before their time, since the server started */
	struct timer pruning;
};

void audit_init(struct audit_trail *trail);
void audit_free(struct audit_trail *trail);

/* A copy of the record that is in no trail yet. g_free() frees it. */
struct audit_entry *audit_entry_create(const struct audit_record *record);

/* Takes over the entry, gives it its id and has it stored. */
void audit_append(struct model *model, struct audit_entry *entry);

/* Records come in order of id. False if this one is damaged. */
bool audit_restore(struct model *model, const struct audit_record *record);

/* Sets the timer. It follows each change to the trail or to its settings. */
void audit_schedule(struct model *model);

/* Erases what is too old or too much, as far as the slice allows. */
void audit_prune(struct model *model);

/* The node of the first entry with this id or a higher one, or with `backward` a lower one. */
GTreeNode *audit_seek(const struct audit_trail *trail, uint64_t id, bool backward);
