/*
 * Cutting pieces and runs.
 */
#include "postgres.h"

#include "commands/progress.h"
#include "pgstat.h"
#include "utils/rel.h"

#include "src/base/array.h"
#include "src/load/copy/dealer.h"

/* Consecutive records that have equally many lines. */
typedef struct FlakeLineStretch
{
	uint32 records;
	uint32 lines_each;
} FlakeLineStretch;

FlakeDealer
flake_dealer(FlakeInput *input, uint64 lines)
{
	return (FlakeDealer){.input = input, .first_lines = lines, .lines = lines};
}

static void
remember_lines(FlakeDealer *dealer, uint32 lines)
{
	if (dealer->stretch_count > 0)
	{
		FlakeLineStretch *last = &dealer->stretches[dealer->stretch_count - 1];

		if (last->lines_each == lines && last->records < PG_UINT32_MAX)
		{
			last->records++;
			return;
		}
	}
	dealer->stretches =
		flake_array_grow(CurrentMemoryContext, dealer->stretches, dealer->stretch_count,
						 &dealer->stretch_capacity, sizeof(FlakeLineStretch));
	dealer->stretches[dealer->stretch_count++] = (FlakeLineStretch){1, lines};
}

uint64
flake_dealer_line(const FlakeDealer *dealer, uint64 record)
{
	uint64 line = dealer->first_lines;
	uint64 left = record + 1;

	for (int64 index = 0; index < dealer->stretch_count && left > 0; index++)
	{
		uint64 records = Min(left, dealer->stretches[index].records);

		line += records * dealer->stretches[index].lines_each;
		left -= records;
	}
	return line;
}

/* Within quotes, PostgreSQL counts the first byte of the input's kind of line end. */
static void
add_record(FlakeDealer *dealer, FlakeRecord record)
{
	CopyFromState state = dealer->input->state;
	uint32 lines = 1 + (state->eol_type == EOL_NL ? record.quoted_feeds : record.quoted_returns);

	if (state->rel->rd_rel->relhasindex)
		remember_lines(dealer, lines);
	dealer->lines += lines;
	dealer->records++;
	dealer->run_bytes += record.length;
	dealer->piece.records++;
	dealer->piece.length += record.length;
}

static void
cut_piece(FlakeDealer *dealer)
{
	FlakeInput *input = dealer->input;
	CopyFromState state = input->state;
	ErrorContextCallback context = {error_context_stack, CopyFromErrorCallback, state};

	dealer->piece = (FlakePiece){.run = dealer->run, .lines_before = dealer->lines};
	state->line_buf_valid = false;
	error_context_stack = &context;
	while (dealer->piece.length < FLAKE_PIECE_BYTES && dealer->piece.run == dealer->run)
	{
		state->cur_lineno = dealer->lines + 1;
		if (!flake_input_find_record(input, true))
			break;
		add_record(dealer, flake_input_cut_record(input));
		if (flake_is_whole_run(dealer->records - dealer->run, dealer->run_bytes))
		{
			dealer->run = dealer->records;
			dealer->run_bytes = 0;
		}
	}
	error_context_stack = context.previous;
	dealer->piece.text = input->buffer + input->taken;
	dealer->piece.lookahead = Min(input->filled - input->cut, FLAKE_LOOKAHEAD_BYTES);
}

FlakeDeal
flake_deal(FlakeDealer *dealer, FlakeCopyRing *ring)
{
	CopyFromState state = dealer->input->state;

	if (dealer->piece.records == 0)
		cut_piece(dealer);
	if (dealer->piece.records == 0)
		return FLAKE_DEAL_END;
	if (!flake_copy_ring_post(ring, &dealer->piece))
		return FLAKE_DEAL_NO_ROOM;
	dealer->input->taken = dealer->input->cut;
	dealer->piece.records = 0;
	state->bytes_processed += dealer->piece.length;
	pgstat_progress_update_param(PROGRESS_COPY_BYTES_PROCESSED, (int64) state->bytes_processed);
	return FLAKE_DEAL_POSTED;
}
