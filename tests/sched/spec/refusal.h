/* cmocka, and assertions on what a reader of input says. For the tests of every such reader. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/spec/problem.h"

/* A wrong input, and part of the message that it must get. */
struct refusal {
	const char *input;
	const char *message;
};

#define FOR_EACH(item, array)                                                                  \
	for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + G_N_ELEMENTS(array); \
	     (item)++)

/* Clears the error. */
static inline void assert_refused(GError **error, const struct refusal *expected)
{
	if (*error == NULL)
		fail_msg("%.200s: accepted, and not refused with: %s", expected->input,
		         expected->message);
	else if (strstr((*error)->message, expected->message) == NULL)
		fail_msg("%.200s: refused with: %s\nand not with: %s", expected->input,
		         (*error)->message, expected->message);
	else
		assert_in_set((*error)->code,
		              ((LargestIntegralType[]){PROBLEM_INVALID, PROBLEM_LIMIT}), 2);
	g_clear_error(error);
}

static inline void assert_accepted(const GError *error, const char *input)
{
	if (error != NULL) {
		fail_msg("%.200s: refused with: %s", input, error->message);
		g_assert_not_reached();
	}
}
