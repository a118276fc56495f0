/* What the table says of each setting. It is constant, so any thread may read it. */
#pragma once

#include "sched/config/config.h"

/* The comments give the member's C type. `struct settings` may have the first eight. */
enum setting_type {
	SETTING_FLAG,       /* bool */
	SETTING_COUNT,      /* an integer of 32 or 64 bits */
	SETTING_SIZE,       /* size_t, in bytes */
	SETTING_TIME,       /* int64_t, in milliseconds */
	SETTING_CHOICE,     /* an enum */
	SETTING_ATTRIBUTES, /* struct attribute_list */
	SETTING_POLICIES,   /* json_t * */
	SETTING_TENANTS,    /* json_t * */
	SETTING_WORD,       /* char *, as are the next four */
	SETTING_NAME,
	SETTING_ARGUMENTS,
	SETTING_FOLDER,
	SETTING_FILE,
	SETTING_URLS,      /* GStrv */
	SETTING_ADDRESS,   /* struct sockaddr_storage; `least` is the lowest port */
	SETTING_ADDRESSES, /* an array with a count, as are the next two */
	SETTING_CPUS,
	SETTING_KEY_FILES,
	SETTING_SECTION, /* no member: its keys are the rows that follow, named SECTION.KEY */
};

/* On a section, a rule other than RELOADS holds for all its keys. */
enum reload_rule {
	RELOADS,
	NEEDS_RESTART,
	RESTART_TO_SWITCH, /* it reloads, but only a restart turns it on or off */
};

struct setting {
	const char *name;
	enum setting_type type;
	bool takes_none;      /* the word "none" may stand in place of its value */
	bool is_untraced;     /* settings_to_json() leaves it out */
	bool always_compared; /* by a cluster's nodes, even at its default. Not for a new setting */
	size_t offset;        /* in struct config */
	size_t size;
	const char
		*fallback; /* the default as a file spells it, a list without brackets; or NULL */
	enum reload_rule reload;
	int64_t least;
	int64_t most;
	size_t count_offset;        /* of an array's count, which is an unsigned */
	const char *const *choices; /* by the enum's values, up to a NULL */
	const char *wanted; /* for an error: what a word is, or the item that a list lacks */
};

/* It ends with a row that has no name. */
extern const struct setting setting_table[];
extern const size_t setting_count;

/* The setting must exist. */
const struct setting *setting_named(const char *name);

static inline void *setting_member(const struct setting *setting, const void *config)
{
	return G_STRUCT_MEMBER_P(config, setting->offset);
}

/* Whether it is a member of struct settings. */
static inline bool setting_is_core(const struct setting *setting)
{
	return setting->type != SETTING_SECTION && setting->offset < sizeof(struct settings);
}

/* Reads a flag, count, time or choice into its member. */
bool setting_read_number(const struct setting *setting, const json_t *value, void *member,
                         GError **error);

/* Appends what a cluster's nodes compare of a core setting. A setting that older nodes lack adds
 * nothing while it has its default, so that they still agree with a newer one. */
void setting_add_numbers(const struct setting *setting, const struct settings *settings,
                         GArray *numbers);

/* Frees what the member owns, and zeroes it. */
void setting_clear(const struct setting *setting, struct config *config);
