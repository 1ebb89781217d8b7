/*
 * The input of a COPY FROM, read in PostgreSQL's stead and cut into records.
 */
#ifndef FLAKE_INPUT_H
#define FLAKE_INPUT_H

#include "commands/copyfrom_internal.h"

#include "src/load/copy/split.h"

#define FLAKE_MEGABYTE ((Size) 1024 * 1024)

/* Longer records are not cut out. */
#define FLAKE_MAX_RECORD_BYTES (8 * FLAKE_MEGABYTE)

/* A run that is this long fills most of a partition, which is bounded in bytes too. */
#define FLAKE_MAX_RUN_BYTES (40 * FLAKE_MEGABYTE)

/* The buffer has bytes that were taken, then whole records, then bytes that are not yet cut. */
typedef struct FlakeInput
{
	CopyFromState state;
	CopySource source;
	FlakeDialect dialect;
	char *buffer; /* padded */
	Size capacity;
	Size taken;
	Size cut;
	Size filled;
	FlakeRecord next; /* the search in the record at "cut" */
	bool is_drained;  /* the source has no more bytes */
	bool is_stuck;	  /* the record at "cut" cannot be cut out, so neither can any later one */
} FlakeInput;

/* From now on PostgreSQL gets its bytes from "feed". */
extern FlakeInput *flake_input_take_over(CopyFromState state, copy_data_source_cb feed);

/* Ends the input as PostgreSQL would have, so that it can close the source. */
extern void flake_input_give_back(FlakeInput *input);

/* Makes PostgreSQL forget what it has been fed, and that it has met the end. */
extern void flake_input_restart(CopyFromState state, copy_data_source_cb feed);

/* Reads until there are so many bytes after "cut". False if the source ends before that. */
extern bool flake_input_look_ahead(FlakeInput *input, Size bytes);

/* Is the source a regular file that is sure to have more than one run? */
extern bool flake_input_is_large_file(const FlakeInput *input);

/*
 * Completes "next", and reads for that if "may_read". False if there is no such record, or the
 * input is stuck. The last record needs no line end.
 */
extern bool flake_input_find_record(FlakeInput *input, bool may_read);

/* Moves "cut" past the record that was found. */
static inline FlakeRecord
flake_input_cut_record(FlakeInput *input)
{
	FlakeRecord record = input->next;

	input->cut += record.length;
	input->next = (FlakeRecord){0};
	return record;
}

/* Do so many records make a run, the unit of work of one process? */
extern bool flake_is_whole_run(uint64 records, uint64 bytes);
extern bool flake_exceeds_one_run(uint64 records, uint64 bytes);

#endif
