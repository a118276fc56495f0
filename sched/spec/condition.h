/* Conditions on a device's attributes: as people write them, and compiled for each reader. */
#pragma once

#include <jansson.h>

#include "sched/spec/problem.h"
#include "shm/types/device.h"

/* The name under which a public condition bounds DEVICE_SPEED. */
#define CONDITION_SPEED "muster.speed"

/* The most boxes that one condition may expand to. */
#define CONDITION_BOXES_MAX 64

/* The most bytes in a condition, as typed and as spelt back, and its deepest brackets. */
#define CONDITION_LENGTH_MAX 65536
#define CONDITION_DEPTH_MAX 16

/* The most values between one pair of braces. */
#define CONDITION_TEXTS_MAX 1000

/* A parsed condition. It knows attributes by name, so it survives a change of their list. */
struct condition;

/* An error's message gives the column of the fault. */
struct condition *condition_parse(const char *text, GError **error);
struct condition *condition_from_map(json_t *map, bool is_private, GError **error);
void condition_free(struct condition *condition);

/*
 * What 3.10 or a map's 310 means depends on the attribute's type, so a condition keeps every
 * reading. This leaves it the one that the list gives, and so its one spelling. `attributes` is
 * NULL for a private condition. It may replace the condition, even when it finds it too long.
 */
bool condition_settle(struct condition **condition, const struct attribute_list *attributes,
                      GError **error);

/* Refuses a condition that was settled as 3.1 for what is now a version, and perhaps meant 3.10. */
bool condition_check_settled(const struct condition *condition,
                             const struct attribute_list *attributes, GError **error);

/* Its text or, until it is settled, the map that it was read from. No reading is lost. */
json_t *condition_to_json(const struct condition *condition);

/* Whether release 0.1.0 can read it: it has only numbers, and is short. */
bool condition_is_released(const struct condition *condition);

/* Visits each text or tag that the condition names, with its text_hash(). */
typedef void condition_text_visitor(const char *attribute, const char *text, double hash,
                                    void *context);
void condition_each_text(const struct condition *condition, condition_text_visitor *visit,
                         void *context);

/* The canonical text: its operands are sorted, and it parses to the same condition again. The
 * condition owns it. */
const char *condition_text(const struct condition *condition);

/* The operands of the outermost AND, or the condition itself. They belong to the condition. */
size_t condition_clause_count(const struct condition *condition);
const struct condition *condition_clause(const struct condition *condition, size_t index);

/* A bit for each value of a profile that it tests, by position. */
uint32_t condition_tested_values(const struct condition *condition,
                                 const struct attribute_list *attributes);

/* The plain evaluator, against which the compiled forms are tested. */
bool condition_holds(const struct condition *condition, const struct attribute_list *attributes,
                     const struct device_profile *profile);

/* The program that a device runs for a private constraint: no bytes for "*", and an error if it is
 * too long for an offer. */
GBytes *condition_code(const struct condition *condition, GError **error);

/* The devices that lie in any of some boxes; with no box, none. It has a reference to each box's
 * tests. */
struct device_set {
	uint32_t count;
	struct box boxes[];
};

struct device_set *device_set_copy(const struct device_set *set);
void device_set_free(struct device_set *set);

static inline void device_set_clear(struct device_set **set)
{
	device_set_free(g_steal_pointer(set));
}

#define device_set_auto_t __attribute__((cleanup(device_set_clear))) struct device_set

/* How many hashes its boxes test for, counting those of a shared set for each box. */
size_t device_set_hashes(const struct device_set *set);

/* Refuses an attribute that is not in the list or has another type, and too complex a result. */
struct device_set *condition_expand(const struct condition *condition,
                                    const struct attribute_list *attributes, GError **error);

/* Every device that has these runtimes. */
struct device_set *device_set_all(uint64_t runtimes);

/* Refuses too complex a result. */
struct device_set *device_set_intersect(const struct device_set *a, const struct device_set *b,
                                        GError **error);

/* False only if they share no device. */
bool device_set_overlaps(const struct device_set *a, const struct device_set *b);
bool device_set_holds(const struct device_set *set, const struct device_profile *profile);
