/*
 * Inserting from several processes. Each has a writer, which turns rows into partitions in the
 * table's store and reports them as "parcels" of plain bytes. The caller carries those to the
 * leader, which alone adopts them: only then do the rows have numbers and belong to the command.
 *
 *   leader: begin, enter parallel mode, receive and adopt, leave parallel mode, finish
 *   any process, meanwhile: create a writer, start runs and append to them, close it
 *
 * An error needs no cleanup. Constraints, defaults, triggers and privileges are the caller's job.
 */
#ifndef FLAKE_PARALLEL_WRITE_H
#define FLAKE_PARALLEL_WRITE_H

#include "utils/relcache.h"
#include "utils/reltrigger.h"

#include "src/base/vector.h"

typedef struct FlakeParallelWrite FlakeParallelWrite;
typedef struct FlakeWriter FlakeWriter;

/* Which row: the key of its run, and how many rows its writer was given before it in that run. */
typedef struct FlakeRowOrigin
{
	uint64 key;
	uint64 offset;
} FlakeRowOrigin;

/*
 * Why this relation, of any kind, cannot be written so; or NULL. Triggers are not looked at, and
 * one partition of a table is a relation like any other.
 */
extern const char *flake_parallel_write_obstacle(Relation relation);
extern bool flake_has_insert_triggers(const TriggerDesc *triggers);

/* By the settings and the table's parallel_workers. */
extern int flake_parallel_write_most_workers(Relation relation);

/*
 * The leader, before parallel mode, holding RowExclusiveLock. Assigns the transaction id. "command"
 * is GetCurrentCommandId(true), and "frozen" is TABLE_INSERT_FROZEN. The result lives in the
 * current memory context. Several tables can be written at once.
 */
extern FlakeParallelWrite *flake_parallel_write_begin(Relation relation, CommandId command,
													  bool frozen);

/*
 * Takes a copy of a parcel, at any alignment, in any order, and even after its worker has ended.
 * Returns its number of rows.
 */
extern uint32 flake_parallel_write_receive(FlakeParallelWrite *write, const char *parcel,
										   Size length);

/*
 * Optional, and allowed in parallel mode: all parcels of runs with lesser keys have been received,
 * so they are adopted now. Otherwise they wait, beyond flake.write_memory in a temporary file.
 */
extern void flake_parallel_write_adopt(FlakeParallelWrite *write, uint64 below_key);

/*
 * The leader, after parallel mode. Adopts the rest, makes all index entries in the rows' order, and
 * returns the number of rows, which it has counted in the table's statistics. Unless "current" is
 * NULL, it names each row while that is indexed, for the caller's error context; before and after,
 * its key is FLAKE_NO_RUN.
 */
#define FLAKE_NO_RUN PG_UINT64_MAX
extern uint64 flake_parallel_write_finish(FlakeParallelWrite *write, FlakeRowOrigin *current);

/* The bytes are valid during the call. Mostly a few kB, and at most about 2 MB. */
typedef void (*FlakeParcelSink)(void *argument, const char *parcel, Size length);

/*
 * A worker opens the relation itself, with RowExclusiveLock. The writer lives in the current memory
 * context, holds at most flake.write_memory, and starts in a run with key 0.
 */
extern FlakeWriter *flake_writer_create(Relation relation, FlakeParcelSink sink, void *argument);

/*
 * Ends the current run, which sends all of its rows, and starts one with a key below FLAKE_NO_RUN.
 * The table gets the runs in the order of their keys; those with equal keys interleave.
 *
 * A partition never spans runs, so a run should have flake.partition_rows rows, or many more. If it
 * ends with under 1/16 of a partition, those rows travel in the parcel and the leader buffers them
 * like any others. So short runs make no tiny partitions, but the leader encodes them.
 */
extern void flake_writer_start_run(FlakeWriter *writer, uint64 key);

/* Sends the rows that it holds. The run goes on. */
extern void flake_writer_flush(FlakeWriter *writer);

/* The arrays have an element for each attribute. Those of dropped ones are not looked at. */
extern void flake_writer_append_row(FlakeWriter *writer, const Datum *values, const bool *nulls);

/*
 * Far faster. Up to FLAKE_BATCH_ROWS rows of the attributes' types, modifiers already applied.
 * numeric is fastest as FLAKE_DECIMAL, and may change its kind and scale from call to call.
 */
extern void flake_writer_append_vectors(FlakeWriter *writer, const FlakeVector *columns, int count);

/* Flushes and frees it. */
extern void flake_writer_close(FlakeWriter *writer);

#endif
