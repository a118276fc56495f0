/* Makes, hands over and locks the state folder. */
#include "sched/store/state_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DATABASE "muster.db"
#define OF_NODE ", a node\n"
#define SIGNATURE_MAX 128

struct state_folder {
	char *database;
	int lock;
};

static bool system_failed(const char *what, const char *path, GError **error)
{
	return refuse(error, PROBLEM_FAILED, "cannot %s %s: %s", what, path, g_strerror(errno));
}

static bool is_empty(const char *path)
{
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

	return folder != NULL && g_dir_read_name(folder) == NULL;
}

/* A folder that holds other things may be shared on purpose, so its mode is left alone. Our files
 * are private in any case. */
static bool make_private(const char *path, GError **error)
{
	struct stat status;

	if (g_mkdir_with_parents(path, 0700) != 0 || stat(path, &status) != 0)
		return system_failed("make the state folder", path, error);
	if ((status.st_mode & 0077) != 0 && !(is_empty(path) && chmod(path, 0700) == 0))
		g_warning("other users can look into the state folder; run: chmod 700 %s", path);
	return true;
}

static bool refuse_gift(const char *path, uid_t user, gid_t group, GError **error)
{
	return refuse(error, PROBLEM_FAILED,
	              "the state folder is another user's; run: chown -R %u:%u %s", user, group,
	              path);
}

bool state_folder_check_gift(const char *path, uid_t user, gid_t group, bool *is_needed,
                             GError **error)
{
	struct stat status;

	if (stat(path, &status) != 0) {
		*is_needed = true;
		return errno == ENOENT || system_failed("make the state folder", path, error);
	}
	*is_needed = S_ISDIR(status.st_mode) && status.st_uid != user;
	return !*is_needed || is_empty(path) || refuse_gift(path, user, group, error);
}

static bool may_use(const char *path, int mode, GError **error)
{
	return faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0 || errno == ENOENT ||
	       system_failed("use", path, error);
}

bool state_folder_check(const char *path, char **database, GError **error)
{
	static const char *const names[] = {"lock", DATABASE, DATABASE "-wal", DATABASE "-shm",
	                                    STATE_WITNESS};
	g_autofree char *folder = g_strconcat(path, "/", NULL);

	if (!may_use(folder, R_OK | W_OK | X_OK, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *file = g_strconcat(folder, names[i], NULL);

		if (!may_use(file, R_OK | W_OK, error))
			return false;
	}
	*database = g_strconcat(folder, DATABASE, NULL);
	return true;
}

/* lchown() follows no symbolic link, which that user might have planted to gain another file. */
bool state_folder_give(const char *path, uid_t user, gid_t group, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);
	struct stat status;

	if (g_mkdir_with_parents(parent, 0755) != 0 ||
	    (mkdir(path, 0700) != 0 && errno != EEXIST) || stat(path, &status) != 0)
		return system_failed("make the state folder", path, error);
	if (status.st_uid == user)
		return true;
	if (!is_empty(path))
		return refuse_gift(path, user, group, error);
	return lchown(path, user, group) == 0 || system_failed("hand over", path, error);
}

static bool name_holder(int lock, const char *path, GError **error)
{
	char holder[SIGNATURE_MAX] = "";

	if (read(lock, holder, sizeof(holder) - 1) <= 0)
		g_strlcpy(holder, "still starting", sizeof(holder));
	return refuse(
		error, PROBLEM_CONFLICT,
		"the state folder %s is in use by another musterd (%s); stop that one, replace it "
		"with --takeover, or set `state` to another folder",
		path, g_strchomp(holder));
}

static void read_signature(const char *path, char signature[SIGNATURE_MAX])
{
	g_autofree char *lock_path = g_build_filename(path, "lock", NULL);
	int lock = open(lock_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	ssize_t size = lock >= 0 ? read(lock, signature, SIGNATURE_MAX - 1) : 0;

	signature[MAX(size, 0)] = '\0';
	if (lock >= 0)
		close(lock);
}

bool state_folder_was_used(const char *path)
{
	char signature[SIGNATURE_MAX];

	read_signature(path, signature);
	return signature[0] != '\0';
}

/* A node of release 0.1.0 signed as a single server does, but made no database. */
bool state_folder_was_a_nodes(const char *path)
{
	g_autofree char *database = g_build_filename(path, DATABASE, NULL);
	char signature[SIGNATURE_MAX];

	read_signature(path, signature);
	return g_str_has_suffix(signature, OF_NODE) ||
	       (signature[0] != '\0' && !g_file_test(database, G_FILE_TEST_EXISTS));
}

/* The kernel drops the lock when its holder dies, so there is never a stale one. */
static bool take_lock(int lock, const char *path, GError **error)
{
	if (flock(lock, LOCK_EX | LOCK_NB) != 0)
		return errno == EWOULDBLOCK ? name_holder(lock, path, error)
		                            : system_failed("lock", path, error);
	return true;
}

struct state_folder *state_folder_open(const char *path, GError **error)
{
	if (!make_private(path, error))
		return NULL;

	g_autofree char *lock_path = g_build_filename(path, "lock", NULL);
	int lock = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (lock < 0) {
		system_failed("open", lock_path, error);
		return NULL;
	}
	if (!take_lock(lock, path, error)) {
		close(lock);
		return NULL;
	}
	return state_folder_share(path, lock);
}

struct state_folder *state_folder_share(const char *path, int lock)
{
	struct state_folder *folder = g_new(struct state_folder, 1);

	folder->database = g_build_filename(path, DATABASE, NULL);
	folder->lock = lock;
	return folder;
}

int state_folder_lock(const struct state_folder *folder)
{
	return folder->lock;
}

/* The file is never empty in between. A failure is no reason to stop serving. */
void state_folder_sign(const struct state_folder *folder, bool is_node)
{
	g_autofree char *signature = g_strdup_printf("pid %d on %s%s", (int)getpid(),
	                                             g_get_host_name(), is_node ? OF_NODE : "\n");
	ssize_t size = (ssize_t)strlen(signature);

	if (pwrite(folder->lock, signature, size, 0) != size || ftruncate(folder->lock, size) != 0)
		g_warning("cannot write the state folder's lock: %s", g_strerror(errno));
}

void state_folder_close(struct state_folder *folder)
{
	close(folder->lock);
	g_free(folder->database);
	g_free(folder);
}

const char *state_folder_database(const struct state_folder *folder)
{
	return folder->database;
}
