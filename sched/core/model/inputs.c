/*
 * A round's input never changes, so it is stored once. No seat is given during a commit, so a
 * large input is stored a piece at a time, before its round opens.
 */
#include "sched/core/model/model.h"

#define PIECE_BYTES ((size_t)256 << 10)

/* So that making space for the largest input drops no more of the smallest than a slice has items.
 */
#define CHARGE_MIN 4096

/* An input without the seats' payloads is no larger than its round, and goes with that. */
static size_t charge_of(const struct round_input *input)
{
	uint32_t seats = round_input_seats(input);

	return seats > 0 ? MAX(input->size + seats * sizeof(uint32_t), CHARGE_MIN) : 0;
}

bool input_check_space(const struct model *model, const struct round_input *input, GError **error)
{
	return model->payload_bytes - model->spare_payload_bytes + charge_of(input) <=
	               PAYLOAD_BYTES_MAX ||
	       refuse(error, PROBLEM_LIMIT,
	              "the payloads of all open rounds would take more than %zu MiB; wait until "
	              "some have closed",
	              PAYLOAD_BYTES_MAX >> 20);
}

static void cut_into_pieces(struct model *model, struct kept_input *kept, struct round_input *input,
                            uint32_t job, uint32_t round)
{
	kept->input = input;
	kept->piece_count = (input->size + PIECE_BYTES - 1) / PIECE_BYTES;
	kept->pieces = g_new0(struct input_piece, kept->piece_count);
	for (uint32_t i = 0; i < kept->piece_count; i++)
		kept->pieces[i].record = (struct input_record){
			{job, round, i},
			{input->packed + i * PIECE_BYTES,
		         MIN(input->size - i * PIECE_BYTES, PIECE_BYTES)},
		};
	model->payload_bytes += charge_of(input);
}

/* A round whose end is not published yet is passed over until the next time. */
static void make_space(struct model *model)
{
	struct round *oldest;

	while (model->payload_bytes > PAYLOAD_BYTES_MAX &&
	       (oldest = g_queue_peek_head(&model->spare_inputs)) != NULL &&
	       oldest->listing.rests_until != 0)
		input_drop(model, oldest);
}

void input_stage(struct model *model, struct job *job, struct round_input *input)
{
	assert(job->staged == NULL && job->open == NULL && !model->keeps_old_format);
	job->staged = g_new0(struct kept_input, 1);
	cut_into_pieces(model, job->staged, input, job->record.id, job->record.rounds_opened + 1);
	make_space(model);
}

bool input_store_piece(struct model *model, struct job *job)
{
	struct kept_input *kept = job->staged;
	struct input_piece *piece = &kept->pieces[kept->pieces_stored++];

	journal_write(model, &piece->mark, RECORD_INPUT, &piece->record);
	return kept->pieces_stored == kept->piece_count;
}

static void discard(struct model *model, struct kept_input *kept)
{
	model->payload_bytes -= charge_of(kept->input);
	for (uint32_t i = 0; i < kept->pieces_stored; i++)
		journal_erase(model, &kept->pieces[i].mark, RECORD_INPUT, &kept->pieces[i].record);
	region_defer(model->shm->region, input_free, kept);
}

void input_unstage(struct model *model, struct job *job)
{
	timer_cancel(model, &job->staging);
	if (job->staged != NULL)
		discard(model, g_steal_pointer(&job->staged));
}

static void show_payloads(struct round *round)
{
	if (round->record.has_payloads)
		round->listing.payloads = &round_input(round)->payloads;
}

void input_attach(struct model *model, struct round *round, struct kept_input *kept)
{
	assert(round->input == NULL && kept->pieces_stored == kept->piece_count);
	round->input = kept;
	show_payloads(round);
	briefings_renew(model, round);
	if (kept->audit != NULL)
		audit_append(model, g_steal_pointer(&kept->audit));
}

void input_note_closed(struct model *model, struct round *round)
{
	if (round_input_seats(round_input(round)) == 0)
		return;
	round->input->spare_node.data = round;
	g_queue_push_tail_link(&model->spare_inputs, &round->input->spare_node);
	model->spare_payload_bytes += charge_of(round_input(round));
}

bool input_restore(struct round *round, const struct input_record *record)
{
	if (round->input == NULL) {
		round->input = g_new0(struct kept_input, 1);
		round->input->loaded = g_byte_array_new();
	}
	if (round->input->loaded->len != record->key.number * PIECE_BYTES ||
	    record->bytes.size > PIECE_BYTES)
		return false;
	g_byte_array_append(round->input->loaded, record->bytes.bytes, record->bytes.size);
	return true;
}

bool input_resume(struct model *model, struct round *round)
{
	const struct round_record *record = &round->record;

	if (round->input == NULL)
		return !record->has_payloads || round_is_closed(round);

	g_autoptr(GByteArray) loaded = g_steal_pointer(&round->input->loaded);
	struct round_input *input =
		round_input_unpack(g_memdup2(loaded->data, loaded->len), loaded->len);

	if (input == NULL || input->payloads.count != (record->has_payloads ? record->demand : 0)) {
		round_input_unref(input);
		return false;
	}
	cut_into_pieces(model, round->input, input, record->job, record->number);
	round->input->pieces_stored = round->input->piece_count;
	show_payloads(round);
	if (round_is_closed(round))
		input_note_closed(model, round);
	return true;
}

void input_drop(struct model *model, struct round *round)
{
	struct kept_input *kept = g_steal_pointer(&round->input);

	if (kept == NULL)
		return;
	assert(round->listing.rests_until != 0);
	round->listing.payloads = NULL;
	if (kept->spare_node.data != NULL) {
		g_queue_unlink(&model->spare_inputs, &kept->spare_node);
		model->spare_payload_bytes -= charge_of(kept->input);
	}
	discard(model, kept);
}

void input_free(void *kept)
{
	struct kept_input *freed = kept;

	if (freed == NULL)
		return;
	round_input_unref(freed->input);
	g_clear_pointer(&freed->loaded, g_byte_array_unref);
	g_free(freed->pieces);
	g_free(freed->audit);
	g_free(freed);
}
