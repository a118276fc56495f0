#include "tests/fuzz/pair/memory_link.h"

#include "sched/cluster/link/link.h"
#include "sched/spec/problem.h"

struct link {
	enum side side;
	void *frame; /* with nothing behind it, so that ASan sees any read past its end */
	struct codec unread;
};

static struct {
	struct link *link; /* any other of this side has failed */
	GBytes *arriving;
	GByteArray *sent;
} ends[SIDES];

static bool is_knocking;

void memory_link_renew(void)
{
	for (enum side side = 0; side < SIDES; side++) {
		ends[side].link = NULL;
		g_clear_pointer(&ends[side].arriving, g_bytes_unref);
		ends[side].sent = g_byte_array_set_size(ends[side].sent ?: g_byte_array_new(), 0);
	}
	is_knocking = true;
}

void memory_link_deliver(enum side to, GBytes *frame)
{
	g_bytes_unref(ends[to].arriving);
	ends[to].arriving = g_bytes_ref(frame);
}

GBytes *memory_link_take(enum side from)
{
	GBytes *frame = g_bytes_new(ends[from].sent->data, ends[from].sent->len);

	g_byte_array_set_size(ends[from].sent, 0);
	return frame;
}

bool memory_link_is_open(enum side side)
{
	return ends[side].link != NULL;
}

static struct link *open_end(enum side side)
{
	ends[side].link = g_memdup2(&(struct link){.side = side}, sizeof(struct link));
	return ends[side].link;
}

struct link *link_accept(int listener G_GNUC_UNUSED, const uint8_t key[LINK_KEY_SIZE] G_GNUC_UNUSED)
{
	if (!is_knocking)
		return NULL;
	is_knocking = false;
	return open_end(LEADER);
}

struct link *link_connect(const char *host G_GNUC_UNUSED, uint16_t port G_GNUC_UNUSED,
                          const uint8_t key[LINK_KEY_SIZE] G_GNUC_UNUSED,
                          GError **error G_GNUC_UNUSED)
{
	return open_end(NODE);
}

void link_close(struct link *link)
{
	if (ends[link->side].link == link)
		ends[link->side].link = NULL;
	g_free(link->frame);
	g_free(link);
}

void link_send(struct link *link, const GByteArray *frame)
{
	if (ends[link->side].link == link)
		g_byte_array_append(ends[link->side].sent, frame->data, frame->len);
}

bool link_write(struct link *link, GError **error)
{
	return ends[link->side].link == link || refuse(error, PROBLEM_FAILED, "the link was cut");
}

bool link_read(struct link *link, GError **error)
{
	if (!link_write(link, error))
		return false;

	g_autoptr(GBytes) arrived = g_steal_pointer(&ends[link->side].arriving);
	size_t size = arrived != NULL ? g_bytes_get_size(arrived) : 0;

	if (size == 0)
		return true;
	g_free(link->frame);
	link->frame = g_memdup2(g_bytes_get_data(arrived, NULL), size);
	link->unread = codec_reader(link->frame, size);
	return true;
}

bool link_next_frame(struct link *link, struct codec *frame)
{
	if (!codec_has_more(&link->unread))
		return false;
	*frame = link->unread;
	link->unread = (struct codec){0};
	return true;
}

void link_set_timeout(struct link *link G_GNUC_UNUSED, int64_t milliseconds G_GNUC_UNUSED)
{
}

void link_set_sharers(struct link *link G_GNUC_UNUSED, unsigned count G_GNUC_UNUSED)
{
}

bool link_has_key(const struct link *link G_GNUC_UNUSED,
                  const uint8_t key[LINK_KEY_SIZE] G_GNUC_UNUSED)
{
	return true;
}

void link_change_key(struct link *link G_GNUC_UNUSED,
                     const uint8_t key[LINK_KEY_SIZE] G_GNUC_UNUSED,
                     int64_t patience_ms G_GNUC_UNUSED, uint8_t token[LINK_TOKEN_SIZE])
{
	memset(token, 0, LINK_TOKEN_SIZE);
}

void link_take_token(struct link *link G_GNUC_UNUSED,
                     const uint8_t token[LINK_TOKEN_SIZE] G_GNUC_UNUSED)
{
}

int link_descriptor(const struct link *link G_GNUC_UNUSED)
{
	return -1;
}

size_t link_backlog(const struct link *link G_GNUC_UNUSED)
{
	return 0;
}

int64_t link_silence_ms(const struct link *link G_GNUC_UNUSED)
{
	return 0;
}

uint64_t link_traffic(const struct link *link G_GNUC_UNUSED)
{
	return 0;
}
