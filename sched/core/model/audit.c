/* Keeps the audit trail's entries in memory, and prunes them. */
#include "sched/core/model/model.h"

/* A node of the tree, and what the allocator adds to it and to the entry. */
#define ENTRY_OVERHEAD 64

/* A tenant has up to four: for what its own tokens did and for what an admin did, and in each case
 * for routine work and for the rest. The server's own entries count as a tenant without a name. */
struct audit_account {
	struct account_key {
		char tenant[JOB_NAME_MAX + 1];
		bool is_by_tenant;
		bool is_routine;
	} key;
	bool has_dropped; /* an entry before its time */
	struct pqueue_node node;
	size_t bytes;
	struct audit_entry *oldest;
	struct audit_entry *newest;
};

#define ACCOUNT_COST (sizeof(struct audit_account) + ENTRY_OVERHEAD)

static guint hash_key(const void *key)
{
	return (guint)XXH3_64bits(key, sizeof(struct account_key));
}

static gboolean keys_are_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct account_key)) == 0;
}

static struct audit_account *account_at(const struct pqueue_node *node)
{
	return CONTAINER_OF(node, struct audit_account, node);
}

static bool is_larger(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return account_at(a)->bytes > account_at(b)->bytes;
}

/* An entry begins with its id. */
static int by_id(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	uint64_t first = *(const uint64_t *)a;
	uint64_t second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

static_assert(offsetof(struct audit_entry, record.id) == 0, "by_id() relies on it");

void audit_init(struct audit_trail *trail)
{
	*trail = (struct audit_trail){
		.entries = g_tree_new_full(by_id, NULL, g_free, NULL),
		.accounts = g_hash_table_new_full(hash_key, keys_are_equal, NULL, g_free),
		.by_size.before = is_larger,
	};
}

void audit_free(struct audit_trail *trail)
{
	g_tree_unref(trail->entries);
	g_hash_table_unref(trail->accounts);
	pqueue_free(&trail->by_size);
}

#define BLOBS_OF(record)                                                                    \
	{                                                                                   \
		&(record)->token, &(record)->action, &(record)->tenant, &(record)->subject, \
			&(record)->details                                                  \
	}

struct audit_entry *audit_entry_create(const struct audit_record *record)
{
	const struct blob *originals[] = BLOBS_OF(record);
	size_t size = sizeof(struct audit_entry);

	for (size_t i = 0; i < G_N_ELEMENTS(originals); i++)
		size += originals[i]->size;

	struct audit_entry *entry = g_malloc(size);
	struct blob *copies[] = BLOBS_OF(&entry->record);
	char *at = entry->text;

	*entry = (struct audit_entry){.record = *record, .cost = size + ENTRY_OVERHEAD};
	for (size_t i = 0; i < G_N_ELEMENTS(copies); i++) {
		copies[i]->bytes = memcpy(at, originals[i]->bytes ?: "", originals[i]->size);
		at += originals[i]->size;
	}
	return entry;
}

static struct audit_account *account_for(struct audit_trail *trail,
                                         const struct audit_record *record)
{
	struct account_key key = {.is_by_tenant = record->actor == AUDIT_BY_TENANT,
	                          .is_routine = record->is_routine};

	assert(record->tenant.size <= JOB_NAME_MAX);
	memcpy(key.tenant, record->tenant.bytes, record->tenant.size);

	struct audit_account *account = g_hash_table_lookup(trail->accounts, &key);

	if (account == NULL) {
		account = g_new(struct audit_account, 1);
		*account = (struct audit_account){.key = key, .bytes = ACCOUNT_COST};
		g_hash_table_insert(trail->accounts, &account->key, account);
		trail->bytes += ACCOUNT_COST;
	}
	return account;
}

static void insert(struct audit_trail *trail, struct audit_entry *entry)
{
	struct audit_account *account = account_for(trail, &entry->record);

	entry->account = account;
	*(account->newest != NULL ? &account->newest->next : &account->oldest) = entry;
	account->newest = entry;
	account->bytes += entry->cost;
	trail->bytes += entry->cost;
	pqueue_put(&trail->by_size, &account->node);
	g_tree_insert(trail->entries, entry, entry);
}

void audit_append(struct model *model, struct audit_entry *entry)
{
	assert(!model->keeps_old_format && entry->account == NULL);
	entry->record.id = ++model->server.last_audit;
	entry->record.clock = model->now;
	insert(&model->audit, entry);
	journal_write(model, &entry->mark, RECORD_AUDIT, &entry->record);
	audit_schedule(model);
}

bool audit_restore(struct model *model, const struct audit_record *record)
{
	const struct blob *blobs[] = BLOBS_OF(record);

	if (record->id == 0 || record->id > model->server.last_audit || record->clock < 0 ||
	    record->clock > model->now || record->tenant.size > JOB_NAME_MAX ||
	    audit_seek(&model->audit, record->id, false) != NULL)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(blobs); i++)
		if (!g_utf8_validate_len(blobs[i]->bytes ?: "", blobs[i]->size, NULL))
			return false;
	insert(&model->audit, audit_entry_create(record));
	return true;
}

static const struct audit_entry *oldest_entry(const struct audit_trail *trail)
{
	GTreeNode *first = g_tree_node_first(trail->entries);

	return first != NULL ? g_tree_node_value(first) : NULL;
}

static int64_t next_expiry(const struct model *model)
{
	const struct audit_entry *oldest = oldest_entry(&model->audit);

	return oldest != NULL ? oldest->record.clock + model->settings.keep.audit : NEVER;
}

/* The account that must give up an entry for lack of memory, or NULL. */
static struct audit_account *overdrawn_account(const struct model *model)
{
	const struct pqueue_node *largest = pqueue_first(&model->audit.by_size);
	size_t limit = model->settings.keep.audit_memory;

	if (largest == NULL || (model->audit.bytes <= limit &&
	                        account_at(largest)->bytes <= limit / AUDIT_ACCOUNT_PARTS))
		return NULL;
	return account_at(largest);
}

void audit_schedule(struct model *model)
{
	timer_set(model, &model->audit.pruning, TIMER_AUDIT,
	          overdrawn_account(model) != NULL ? model->now : next_expiry(model));
}

static void erase_oldest(struct model *model, struct audit_account *account)
{
	struct audit_trail *trail = &model->audit;
	struct audit_entry *entry = account->oldest;

	account->oldest = entry->next;
	account->bytes -= entry->cost;
	trail->bytes -= entry->cost;
	journal_erase(model, &entry->mark, RECORD_AUDIT, &entry->record);
	g_tree_remove(trail->entries, entry);
	if (account->oldest != NULL) {
		pqueue_put(&trail->by_size, &account->node);
		return;
	}
	assert(account->bytes == ACCOUNT_COST);
	trail->bytes -= ACCOUNT_COST;
	pqueue_remove(&trail->by_size, &account->node);
	g_hash_table_remove(trail->accounts, &account->key);
}

static void drop_early(struct model *model, struct audit_account *account)
{
	const struct account_key *key = &account->key;

	if (!account->has_dropped)
		g_message("the audit trail is short of memory, and drops its oldest %sentries of "
		          "%s%s "
		          "before their time; raise keep.audit_memory to keep more",
		          key->is_routine ? "routine " : "",
		          key->tenant[0] != '\0' ? "the tenant " : "the server", key->tenant);
	account->has_dropped = true;
	model->audit.dropped++;
	erase_oldest(model, account);
}

void audit_prune(struct model *model)
{
	/* A sealed record points into its entry. */
	assert(model->sealed.changes->len == 0);
	while (slice_take(model)) {
		struct audit_account *overdrawn = overdrawn_account(model);

		if (next_expiry(model) <= model->now)
			erase_oldest(model, oldest_entry(&model->audit)->account);
		else if (overdrawn != NULL)
			drop_early(model, overdrawn);
		else
			break;
	}
	audit_schedule(model);
}

GTreeNode *audit_seek(const struct audit_trail *trail, uint64_t id, bool backward)
{
	if (!backward)
		return g_tree_lower_bound(trail->entries, &id);

	GTreeNode *later = g_tree_upper_bound(trail->entries, &id);

	return later != NULL ? g_tree_node_previous(later) : g_tree_node_last(trail->entries);
}
