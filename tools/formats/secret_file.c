#include "tools/formats/secret_file.h"

#include <string.h>
#include <sys/stat.h>

#include "tools/formats/text_file.h"

char *secret_file_read(const char *path, size_t size_max, GError **error)
{
	struct stat status;

	if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0077) != 0) {
		refuse(error, PROBLEM_INVALID,
		       "%s: it holds a secret, and is open to other users; run: chmod 600 %s", path,
		       path);
		return NULL;
	}
	return text_file_read(path, size_max, LEGACY_REFUSED, error);
}

void secret_free(char *text)
{
	if (text != NULL)
		explicit_bzero(text, strlen(text));
	g_free(text);
}
