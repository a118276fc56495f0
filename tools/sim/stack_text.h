/* A stack as one word: irs:scope=round:fairness=0.5,gang. A name with a / or .so is loaded. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* As struct settings has them. The core checks names and options. */
json_t *stack_from_text(const char *text, GError **error);
char *stack_to_text(json_t *policies);
