/* Made-up phones, from old and slow to new and fast. */
#pragma once

/* The text of a devices file, which is the same on every run. The caller frees it. */
char *synthetic_devices(void);
