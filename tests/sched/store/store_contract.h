/* What every kind of store must do. A test program lists these with a fixture for its own kind. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/store/store.h"

/* cmocka's state. `open` gives the same store each time, which is empty at first. */
struct store_fixture {
	struct store *(*open)(const struct store_fixture *fixture, GError **error);
	/* While it is on, a commit of some megabytes fails part of the way. */
	void (*starve)(const struct store_fixture *fixture, bool on);
	char *place;
};

/* Commits a record of each kind, with a value of its own in every field. */
void commit_samples(struct store *store);
void assert_holds_samples(struct store *store);

/* Compares a list of the stored keys, in the order that they load in. */
void assert_keys(struct store *store, const char *expected);

void new_store_is_empty(void **state);
void every_field_survives_reopening(void **state);
void records_load_in_order(void **state);
void bytes_of_any_kind_survive_reopening(void **state);
void changes_apply_in_order(void **state);
void earlier_attribute_lists_load_last_and_can_be_erased(void **state);
void commit_can_be_repeated(void **state);
void failed_commit_stores_nothing_and_can_be_retried(void **state);
void visitor_can_stop_the_load(void **state);

#define STORE_CONTRACT(with_fixture)                                                       \
	with_fixture(new_store_is_empty), with_fixture(every_field_survives_reopening),    \
		with_fixture(records_load_in_order), with_fixture(changes_apply_in_order), \
		with_fixture(earlier_attribute_lists_load_last_and_can_be_erased),         \
		with_fixture(bytes_of_any_kind_survive_reopening),                         \
		with_fixture(commit_can_be_repeated),                                      \
		with_fixture(failed_commit_stores_nothing_and_can_be_retried),             \
		with_fixture(visitor_can_stop_the_load)
