/* The layouts are those of "Database File Format" and "WAL-mode File Format" in SQLite's manual. */
#include "sched/store/sqlite/wal.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "sched/store/sqlite/schema.h"

/* Its lowest bit says that checksums read their words as big-endian. */
#define MAGIC 0x377f0682

/* The numbers in these two are big-endian. Each use of the log from its start has a new salt. */
struct log_header {
	uint32_t magic, version, page_size, checkpoints;
	uint64_t salt;
	uint32_t sum[2];
};

struct frame {
	uint32_t page;
	uint32_t ends_commit;
	uint64_t salt;
	uint32_t sum[2]; /* goes on from that of the frame before */
	uint32_t words[];
};

/* In the machine's own byte order. SQLite writes it after each commit's sync. */
struct index_header {
	struct {
		uint32_t unread[4];
		uint32_t frames;
		uint32_t also_unread[3];
		uint64_t salt;
		uint32_t sum[2];
	} copies[2];
	uint32_t checkpointed_frames;
};

struct finding {
	bool is_lost;
	uint64_t salt;
	uint32_t good_frames; /* those that SQLite would read */
};

static void add_words(uint32_t sum[2], const void *bytes, size_t size, bool is_big_endian)
{
	const uint32_t *words = bytes;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		sum[i % 2] += sum[1 - i % 2] + (is_big_endian ? GUINT32_FROM_BE(words[i])
		                                              : GUINT32_FROM_LE(words[i]));
}

/* Leaves the stored sum in `sum`, so that each frame is judged apart from damage before it. */
static bool take_sum(uint32_t sum[2], const uint32_t stored[2])
{
	bool agrees = sum[0] == GUINT32_FROM_BE(stored[0]) && sum[1] == GUINT32_FROM_BE(stored[1]);

	sum[0] = GUINT32_FROM_BE(stored[0]);
	sum[1] = GUINT32_FROM_BE(stored[1]);
	return agrees;
}

static FILE *open_companion(const char *path, const char *suffix)
{
	g_autofree char *companion = companion_path(path, suffix);

	return fopen(companion, "rbe");
}

/*
 * A power cut may keep any of the last commit's frames, so a good one after a bad one proves
 * nothing. But a frame that follows a commit's end was written after that commit was synced.
 * Returns whether the log has a good header.
 */
static bool read_log(FILE *log, uint32_t page_size, struct finding *finding)
{
	struct log_header header;
	uint32_t sum[2] = {0};

	if (fread(&header, sizeof(header), 1, log) != 1)
		return false;

	struct frame *frame = g_malloc(sizeof(*frame) + page_size);
	uint32_t magic = GUINT32_FROM_BE(header.magic);
	bool is_big_endian = (magic & ~1u) == MAGIC ? magic & 1 : G_BYTE_ORDER == G_BIG_ENDIAN;

	add_words(sum, &header, offsetof(struct log_header, sum), is_big_endian);

	bool has_header = take_sum(sum, header.sum) && (magic & ~1u) == MAGIC;
	bool is_unbroken = has_header;
	bool follows_commit = false;

	finding->salt = header.salt;
	for (bool is_first = true; fread(frame, sizeof(*frame) + page_size, 1, log) == 1;
	     is_first = false) {
		if (is_first && !has_header)
			finding->salt = frame->salt;
		add_words(sum, frame, offsetof(struct frame, salt), is_big_endian);
		add_words(sum, frame->words, page_size, is_big_endian);

		bool is_good = take_sum(sum, frame->sum) && frame->page != 0 &&
		               frame->salt == finding->salt;

		finding->is_lost |= !is_unbroken && is_good && follows_commit;
		is_unbroken &= is_good;
		finding->good_frames += is_unbroken;
		follows_commit = is_good && frame->ends_commit != 0;
	}
	g_free(frame);
	return has_header;
}

static bool read_index(const char *path, struct index_header *index)
{
	FILE *file = open_companion(path, "-shm");

	if (file == NULL)
		return false;

	bool is_whole = fread(index, sizeof(*index), 1, file) == 1 &&
	                memcmp(&index->copies[0], &index->copies[1], sizeof(index->copies[0])) == 0;

	fclose(file);
	return is_whole;
}

/* The index is never synced, so it may be behind the log or of an earlier salt, but never ahead. */
static struct finding examine(const char *path, uint32_t page_size)
{
	struct finding finding = {0};
	struct index_header index;
	bool has_index = read_index(path, &index);
	FILE *log = open_companion(path, "-wal");
	bool has_header = log != NULL && read_log(log, page_size, &finding);

	if (log != NULL)
		fclose(log);
	if (has_index && (!has_header || index.copies[0].salt == finding.salt))
		finding.is_lost |= index.copies[0].frames > finding.good_frames &&
		                   index.copies[0].frames > index.checkpointed_frames;
	return finding;
}

/* A writer that overtakes the reading looks like damage, but never twice at the same place. */
bool wal_has_lost_commits(const char *path, uint32_t page_size)
{
	struct finding first = examine(path, page_size);

	if (!first.is_lost)
		return false;

	struct finding second = examine(path, page_size);

	return second.is_lost && second.salt == first.salt &&
	       second.good_frames == first.good_frames;
}
