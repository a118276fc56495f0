/*
 * Makes and combines a box's tests on text and tags. Tests and their sets never change once made,
 * and are counted, so conditions, boxes and plans share them. Any thread may drop a reference.
 */
#pragma once

#include <glib.h>

#include "shm/types/device.h"

/* The most tests in one box. */
#define SET_TESTS_MAX 32

/* The caller fills in the hashes. */
struct hash_set *hash_set_create(size_t count);
const struct hash_set *hash_set_ref(const struct hash_set *set);

/* This and each function below take NULL, which for tests means that there are none. */
void hash_set_unref(const struct hash_set *set);

/* Copies the tests, which are in order, and takes a reference to each one's set. */
const struct set_tests *set_tests_create(const struct set_test *each, size_t count);
const struct set_tests *set_tests_ref(const struct set_tests *tests);
void set_tests_unref(const struct set_tests *tests);

/* An array that drops a reference to each of its items. */
GPtrArray *set_tests_array(void);

/* How many hashes their sets have together. */
size_t set_tests_size(const struct set_tests *tests);

/* These two add to `work` about one for each hash that they look at. */

/* True only if a device that passes `inner` passes `outer`. */
bool set_tests_contain(const struct set_tests *outer, const struct set_tests *inner,
                       uint64_t *work);

enum tests_outcome {
	TESTS_JOINED,
	TESTS_CONTRADICT, /* no device passes both */
	TESTS_TOO_MANY,
};

/* With TESTS_JOINED, the caller has a reference to `both`. */
enum tests_outcome set_tests_join(const struct set_tests *a, const struct set_tests *b,
                                  const struct set_tests **both, uint64_t *work);
