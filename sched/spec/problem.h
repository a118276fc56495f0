/* Why the control plane refuses something. A message names the cause, and the fix if it can. */
#pragma once

#include <glib.h>

#define PROBLEM (problem_quark())

enum problem {
	PROBLEM_INVALID, /* wrong input: 400, exit status 2 */
	PROBLEM_NOT_FOUND,
	PROBLEM_CONFLICT, /* right in itself, but not in the present state */
	PROBLEM_LIMIT,    /* past a stated limit */
	PROBLEM_FAILED,   /* not the caller's fault */
};

GQuark problem_quark(void);

/* Sets the error and returns false, so that a check is one statement. */
G_GNUC_PRINTF(3, 4)
gboolean refuse(GError **error, enum problem problem, const char *format, ...);

/* Adds a fix to an error that is set already. Returns false. */
gboolean advise(GError **error, const char *fix);
