#include "tools/musterd/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "takeover"
#define MESSAGE_BYTES_MAX 16384

/* The kernel takes 253 in a message. */
#define DESCRIPTORS_MAX 250

struct control_buffer {
	alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
};

static bool listen_at(int fd, const struct sockaddr_un *address)
{
	/* bind() gives the file the mode of the socket, so it is private from the start. */
	unlink(address->sun_path);
	return fchmod(fd, 0600) == 0 &&
	       bind(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
	       listen(fd, SOMAXCONN) == 0;
}

static bool connect_to(int fd, const struct sockaddr_un *address)
{
	return connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0;
}

/* An address holds about 100 bytes, so a longer path goes through a descriptor of the folder. */
static int open_socket(const char *state, bool (*attach)(int, const struct sockaddr_un *))
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const int size = sizeof(address.sun_path);
	int folder = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return -1;
	if (g_snprintf(address.sun_path, size, "%s/" SOCKET_NAME, state) >= size)
		g_snprintf(address.sun_path, size, "/proc/self/fd/%d/" SOCKET_NAME, folder);

	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool is_attached = fd >= 0 && attach(fd, &address);
	int failure = errno;

	close(folder);
	if (fd >= 0 && !is_attached)
		close(g_steal_fd(&fd));
	errno = failure;
	return fd;
}

int handover_listen(const char *state)
{
	return open_socket(state, listen_at);
}

int handover_connect(const char *state)
{
	return open_socket(state, connect_to);
}

static void send_message(int connection, const char *step, json_t *members, const int *descriptors,
                         size_t count)
{
	json_auto_t *message = members ?: json_object();

	json_object_set_new(message, "step", json_string(step));

	g_autofree char *text = json_dumps(message, JSON_COMPACT);
	struct iovec vector = {text, strlen(text)};
	struct control_buffer buffer = {0};
	struct msghdr header = {.msg_iov = &vector, .msg_iovlen = 1};

	if (count > 0) {
		struct cmsghdr *control = (struct cmsghdr *)buffer.bytes;

		control->cmsg_level = SOL_SOCKET;
		control->cmsg_type = SCM_RIGHTS;
		control->cmsg_len = CMSG_LEN(count * sizeof(int));
		memcpy(CMSG_DATA(control), descriptors, count * sizeof(int));
		header.msg_control = &buffer;
		header.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	/* No later message may arrive without this one. */
	if (sendmsg(connection, &header, MSG_NOSIGNAL) < 0)
		shutdown(connection, SHUT_WR);
}

void handover_send(int connection, const char *step, json_t *message)
{
	send_message(connection, step, message, NULL, 0);
}

void handover_send_descriptors(int connection, enum handed role, const int *descriptors,
                               size_t count)
{
	for (size_t sent = 0; sent < count && descriptors[sent] >= 0; sent += DESCRIPTORS_MAX)
		send_message(connection, "descriptors", json_pack("{si}", "role", role),
		             descriptors + sent, MIN(count - sent, DESCRIPTORS_MAX));
}

json_t *handover_receive(int connection, GArray *descriptors, bool *has_ended)
{
	char text[MESSAGE_BYTES_MAX];
	struct iovec vector = {text, sizeof(text)};
	struct control_buffer buffer;
	struct msghdr header = {.msg_iov = &vector, .msg_iovlen = 1};

	if (descriptors != NULL) {
		header.msg_control = &buffer;
		header.msg_controllen = sizeof(buffer);
	}

	ssize_t size = recvmsg(connection, &header, MSG_CMSG_CLOEXEC);

	/* A reset is told once, and ahead of the messages that were sent before it. */
	*has_ended = size == 0 || (size < 0 && errno != EAGAIN && errno != ECONNRESET);
	if (size <= 0)
		return NULL;

	const struct cmsghdr *control = CMSG_FIRSTHDR(&header);

	if (control != NULL && control->cmsg_type == SCM_RIGHTS)
		g_array_append_vals(descriptors, CMSG_DATA(control),
		                    (control->cmsg_len - CMSG_LEN(0)) / sizeof(int));

	json_t *message = header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)
	                          ? NULL
	                          : json_loadb(text, size, 0, NULL);

	return message ?: json_object();
}

bool handover_is(const json_t *message, const char *step)
{
	return g_strcmp0(json_string_value(json_object_get(message, "step")), step) == 0;
}

json_t *handover_cgroup(void)
{
	g_autofree char *text = NULL;

	g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL);

	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text ?: "", -1);

	return json_string(digest);
}
