/* The error domain of the control plane and the tools. */
#include "sched/spec/problem.h"

GQuark problem_quark(void)
{
	return g_quark_from_static_string("muster-problem");
}

gboolean refuse(GError **error, enum problem problem, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_propagate_error(error, g_error_new_valist(PROBLEM, problem, format, arguments));
	va_end(arguments);
	return FALSE;
}

gboolean advise(GError **error, const char *fix)
{
	if (error != NULL) {
		g_autofree char *cause = (*error)->message;

		(*error)->message = g_strconcat(cause, "; ", fix, NULL);
	}
	return FALSE;
}
