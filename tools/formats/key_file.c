#include "tools/formats/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataplane/wire/auth.h"
#include "tools/formats/text_file.h"

#define KEY_FILE_MAX 65536

static bool read_key(const char *line, struct fleet_key *key, GError **error)
{
	uint8_t secret[FLEET_SECRET_SIZE];
	char *rest;
	guint64 number = g_ascii_strtoull(line, &rest, 10);
	size_t size = 0;

	if (key->number != 0)
		return refuse(error, PROBLEM_INVALID,
		              "a file holds one key; give each its own, and list the files");

	bool good = number >= 1 && number <= UINT8_MAX && g_ascii_isspace(*rest) &&
	            sodium_hex2bin(secret, sizeof(secret), rest, strlen(rest), " \t", &size,
	                           NULL) == 0 &&
	            size == sizeof(secret);

	if (good)
		fleet_key_expand(key, number, secret);
	sodium_memzero(secret, sizeof(secret));
	return good || refuse(error, PROBLEM_INVALID,
	                      "a fleet key is a number from 1 to 255, a space and 64 hexadecimal "
	                      "digits; `musterctl key new FILE` makes one");
}

static bool read_lines(const char *path, char *text, struct fleet_key *key, GError **error)
{
	*key = (struct fleet_key){0};
	for (size_t number = 1; text != NULL; number++) {
		const char *line = g_strstrip(strsep(&text, "\n"));

		if (*line != '\0' && *line != '#' && !read_key(line, key, error))
			return text_file_blame(path, number, error);
	}
	return key->number != 0 || refuse(error, PROBLEM_INVALID,
	                                  "%s: it holds no key; `musterctl key new FILE` makes one",
	                                  text_file_name(path));
}

bool key_file_read(const char *path, struct fleet_key *key, GError **error)
{
	g_autofree char *text = secret_file_read(path, KEY_FILE_MAX, error);

	if (text == NULL)
		return false;

	/* Reading cuts the text into lines, which secret_free() would stop at. */
	size_t size = strlen(text);
	bool good = read_lines(path, text, key, error);

	sodium_memzero(text, size);
	return good;
}

bool key_files_read(char *const *paths, size_t count, struct fleet_keys *keys, GError **error)
{
	for (keys->count = 0; keys->count < count; keys->count++) {
		struct fleet_key *key = &keys->keys[keys->count];

		if (!key_file_read(paths[keys->count], key, error))
			return false;

		const struct fleet_key *twin = fleet_key_find(keys, key->number);

		if (twin != NULL)
			return refuse(
				error, PROBLEM_INVALID,
				"%s and %s both hold a key with the number %d; `musterctl key new "
				"FILE --number N` makes one with another",
				paths[twin - keys->keys], paths[keys->count], key->number);
	}
	return true;
}

static bool cannot_write(const char *path, GError **error)
{
	if (errno == EEXIST)
		return refuse(error, PROBLEM_CONFLICT,
		              "%s exists, and is left as it is; give a new key a new file", path);
	return refuse(error, PROBLEM_FAILED, "cannot write %s: %s", path, g_strerror(errno));
}

static bool fill(int file, uint8_t number)
{
	uint8_t secret[FLEET_SECRET_SIZE];
	char hex[2 * FLEET_SECRET_SIZE + 1];

	randombytes_buf(secret, sizeof(secret));
	sodium_bin2hex(hex, sizeof(hex), secret, sizeof(secret));

	bool written = dprintf(file, "%d %s\n", number, hex) > 0 && fsync(file) == 0;

	sodium_memzero(secret, sizeof(secret));
	sodium_memzero(hex, sizeof(hex));
	return written;
}

static bool sync_folder_of(const char *path)
{
	g_autofree char *name = g_path_get_dirname(path);
	int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool synced = folder >= 0 && fsync(folder) == 0;

	if (folder >= 0)
		close(folder);
	return synced;
}

bool key_file_create(const char *path, uint8_t number, GError **error)
{
	if (sodium_init() < 0)
		return refuse(error, PROBLEM_FAILED, "there is no source of randomness");

	int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (file < 0)
		return cannot_write(path, error);

	bool written = (fill(file, number) && sync_folder_of(path)) || cannot_write(path, error);

	close(file);
	if (!written)
		unlink(path);
	return written;
}
