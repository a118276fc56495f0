/* What people typed, as it is shown back to them in a message, a log or a terminal. */
#pragma once

#include <glib.h>

/* Valid UTF-8 on one line: control characters and stray bytes are escaped. The caller frees it. */
char *wording_escape(const char *text);

/* The same in quotes, and cut short if it is long. */
char *wording_quote(const char *text);

/* Of `words`, which end with NULL, the one that `typed` is most likely a slip for, or NULL. */
const char *wording_nearest(const char *typed, const char *const *words);

/* Refuses `typed` as an unknown `kind` of word, with the nearest of `words` or else all of them. */
gboolean refuse_unknown(GError **error, const char *kind, const char *typed,
                        const char *const *words);

/* Refuses with `text` in quotes, and then the complaint. */
G_GNUC_PRINTF(3, 4)
gboolean refuse_text(GError **error, const char *text, const char *complaint, ...);
