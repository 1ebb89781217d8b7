/*
 * flake.check_table(). While the snapshot lasts, no page of a partition that it sees can be freed,
 * so whatever other transactions do meanwhile never looks like damage.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/lineage.h"
#include "src/am/reader.h"
#include "src/am/upkeep/check.h"
#include "src/am/upkeep/owner.h"
#include "src/base/attempt.h"
#include "src/format/bloom.h"
#include "src/format/chunk.h"
#include "src/store/cache/directory.h"
#include "src/store/cache/piece.h"
#include "src/store/fetch.h"
#include "src/store/space.h"

void
flake_report_problem(FlakeCheck *check, uint64 partition_id, const char *problem)
{
	Datum values[2] = {UInt64GetDatum(partition_id)};
	bool nulls[2] = {partition_id == FLAKE_NO_PARTITION};

	if (check->names_table)
		problem = psprintf("table \"%s\": %s", RelationGetRelationName(check->relation), problem);
	values[1] = CStringGetTextDatum(problem);
	tuplestore_putvalues(check->result->setResult, check->result->setDesc, values, nulls);
}

/* PostgreSQL reports some damage, as of an index or a toasted value, as an internal error. */
static bool
is_damage(int code)
{
	return ERRCODE_TO_CATEGORY(code) == ERRCODE_INTERNAL_ERROR || code == ERRCODE_IO_ERROR ||
		   code == ERRCODE_UNDEFINED_FILE || code == ERRCODE_FEATURE_NOT_SUPPORTED;
}

typedef struct GuardedStep
{
	FlakeCheck *check;
	FlakeCheckStep step;
	const void *argument;
} GuardedStep;

static void
run_step(void *argument)
{
	const GuardedStep *guarded = argument;

	guarded->step(guarded->check, guarded->argument);
}

void
flake_check_guarded(FlakeCheck *check, uint64 partition_id, FlakeCheckStep step,
					const void *argument)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ErrorData *error = flake_attempt(run_step, &(GuardedStep){check, step, argument});

	if (error != NULL && !is_damage(error->sqlerrcode))
		ReThrowError(error);
	if (error != NULL)
		flake_report_problem(check, partition_id,
							 error->detail != NULL
								 ? psprintf("%s: %s", error->message, error->detail)
								 : error->message);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
read_catalog(FlakeCheck *check, const void *argument)
{
	FlakeFinished seen = flake_finished_from_snapshot(GetActiveSnapshot());
	uint64 store_id;

	flake_store_forget_id(check->relation);
	store_id = flake_store_id(check->relation);
	if (store_id == 0)
		return;
	MemoryContextSwitchTo(check->context);
	check->state = flake_state_load(check->relation, store_id, &seen, 0);
	check->manifest = flake_manifest_lend(flake_state_manifest(check->state, &seen));
}

static void
check_row_numbers(FlakeCheck *check, const void *argument)
{
	uint64 reserved = flake_store_reserved_rows(check->relation);

	for (int i = 0; i < check->manifest->count; i++)
	{
		const FlakePartition *partition = &check->manifest->partitions[i];

		if (i > 0 && partition[-1].range.end > partition->range.first)
			flake_report_problem(
				check, partition->ref.id,
				psprintf("its row numbers overlap those of partition " UINT64_FORMAT,
						 partition[-1].ref.id));
		if (partition->range.end > reserved ||
			(partition->ref.id >= reserved && partition->ref.id < FLAKE_FIRST_COUNTED_ID))
			flake_report_problem(check, partition->ref.id,
								 "it has row numbers that the first page would hand out again");
	}
}

static int
compare_first_pages(const void *left, const void *right)
{
	BlockNumber a = ((const FlakePartitionRef *) left)->location.first_page;
	BlockNumber b = ((const FlakePartitionRef *) right)->location.first_page;

	return (a > b) - (a < b);
}

static void
check_pages(FlakeCheck *check, const void *argument)
{
	FlakeSpace space = flake_space_read(check->relation);
	int64 count = flake_state_stored_count(check->state);
	FlakePartitionRef *refs = palloc_extended(count * sizeof(FlakePartitionRef), MCXT_ALLOC_HUGE);
	uint64 used_end = 1;

	if (space.is_damaged)
		flake_report_problem(check, FLAKE_NO_PARTITION,
							 "the list of free pages is corrupted; VACUUM makes a new one");
	for (int64 i = 0; i < count; i++)
		refs[i] = flake_state_stored(check->state, i)->partition.ref;
	qsort(refs, count, sizeof(FlakePartitionRef), compare_first_pages);
	for (int64 i = 0; i < count; i++)
	{
		FlakeRange pages = flake_pages_in(&refs[i], flake_store_id(check->relation));

		if (pages.end == 0)
			continue;
		if (pages.first < used_end)
			flake_report_problem(
				check, refs[i].id,
				psprintf("its page " UINT64_FORMAT " has another use too", pages.first));
		if (flake_ranges_overlap(space.free, space.free_count, pages))
			flake_report_problem(check, refs[i].id, "some of its pages are listed as free");
		used_end = Max(used_end, pages.end);
	}
}

static void
check_bloom(FlakeFetcher *fetcher, const FlakeIdentity *identity, uint32 rows,
			const FlakeChunkInfo *info)
{
	Size size = flake_bloom_segment_bytes(rows);
	const char *bytes =
		flake_fetcher_request(fetcher, info->bloom_offset, size * info->bloom_segments);

	flake_fetcher_wait(fetcher);
	for (uint32 number = 0; number < info->bloom_segments; number++)
		flake_bloom_check(identity, info->column_id, rows, number, bytes + size * number);
}

/* Goes by the chunks and not by the table's columns, so that it reads dropped ones too. */
static void
check_chunk(FlakeFetcher *fetcher, const FlakeIdentity *identity, const FlakePartition *partition,
			int index)
{
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);
	FlakeArena *block_arena = flake_arena_create(CurrentMemoryContext);
	FlakeChunkInfo info;
	FlakeChunk *chunk;
	const char *bytes;

	flake_summary_chunk(partition->summary, index, &info);
	flake_fetcher_open(fetcher, identity, partition->ref.location);
	bytes = flake_fetcher_request(fetcher, info.offset, info.bytes);
	flake_fetcher_wait(fetcher);
	chunk = flake_chunk_open(identity, partition->summary, index, bytes, arena);
	for (int block = 0; block < flake_blocks_of(partition->ref.rows); block++)
	{
		const FlakePosition *positions;
		int count = flake_block_visible_rows(partition->ref.rows, NULL, block, arena, &positions);

		CHECK_FOR_INTERRUPTS();
		flake_chunk_decode(chunk, block,
						   bytes + (flake_chunk_block_offset(chunk, block) - info.offset),
						   positions, count, block_arena);
		flake_arena_reset(block_arena);
	}
	if (info.bloom_segments > 0)
		check_bloom(fetcher, identity, partition->ref.rows, &info);
	flake_arena_free(block_arena);
	flake_arena_free(arena);
}

/* This saves a round trip for each chunk. */
static void
fetch_into_cache(FlakeFetcher *fetcher, const FlakePartition *partition)
{
	int count = flake_summary_chunk_count(partition->summary);
	FlakeChunkInfo last;

	if (count == 0 || !flake_disk_cache_works())
		return;
	flake_summary_chunk(partition->summary, count - 1, &last);
	flake_fetcher_request(fetcher, 0, last.offset + last.bytes);
}

void
flake_verify_partition(Relation relation, const FlakePartition *partition)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake verifying", ALLOCSET_DEFAULT_SIZES));
	FlakeIdentity identity = {partition->ref.store_id, partition->ref.id,
							  RelationGetRelationName(relation)};
	FlakeFetcher *fetcher = flake_fetcher_create(relation);
	FlakeString recorded = flake_summary_header(partition->summary);
	const char *header;

	flake_fetcher_always_decrypt(fetcher);
	flake_fetcher_open(fetcher, &identity, partition->ref.location);
	if (flake_location_is_object(partition->ref.location))
		fetch_into_cache(fetcher, partition);
	header = flake_fetcher_request(fetcher, 0, recorded.length);
	flake_fetcher_wait(fetcher);
	if (memcmp(header, recorded.data, recorded.length) != 0)
		flake_damaged(&identity, "a header that differs from the copy in the catalog");
	for (int index = 0; index < flake_summary_chunk_count(partition->summary); index++)
		check_chunk(fetcher, &identity, partition, index);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static void
check_stored_partition(FlakeCheck *check, const void *argument)
{
	const FlakePartition *partition = argument;

	/* It is the object that is checked, not its copy. */
	if (flake_location_is_object(partition->ref.location))
		flake_pieces_discard(&partition->ref.location);
	flake_verify_partition(check->relation, partition);
}

static void
check_inline_partition(FlakeCheck *check, const void *argument)
{
	FlakeManifest alone = {.count = 1, .partitions = argument};
	FlakeWalk *walk =
		flake_walk_begin(check->relation, &alone, flake_live_attributes(check->relation));
	uint64 number;

	while (flake_walk_next(walk, &number))
	{
		flake_walk_values(walk);
		flake_walk_lineage(walk);
	}
	flake_walk_end(walk);
}

static void
check_table(FlakeCheck *check)
{
	flake_check_guarded(check, FLAKE_NO_PARTITION, read_catalog, NULL);
	if (check->manifest == NULL)
		return;
	flake_check_guarded(check, FLAKE_NO_PARTITION, check_row_numbers, NULL);
	flake_check_guarded(check, FLAKE_NO_PARTITION, check_pages, NULL);
	for (int i = 0; i < check->manifest->count; i++)
	{
		const FlakePartition *partition = &check->manifest->partitions[i];

		flake_check_guarded(check, partition->ref.id,
							partition->inlined != NULL ? check_inline_partition
													   : check_stored_partition,
							partition);
	}
	if (check->may_read_indexes)
		flake_check_indexes(check);
}

FLAKE_SQL_FUNCTION(flake_check_table);

Datum
flake_check_table(PG_FUNCTION_ARGS)
{
	Oid named_id = PG_GETARG_OID(0);
	bool is_primary = !RecoveryInProgress();
	List *tables;
	ListCell *cell;

	PreventCommandIfParallelMode("flake.check_table()");
	InitMaterializedSRF(fcinfo, 0);
	tables = flake_lock_owned_tables(
		named_id, is_primary ? ShareUpdateExclusiveLock : AccessShareLock, "check");
	foreach(cell, tables)
	{
		FlakeCheck check = {.relation = relation_open(lfirst_oid(cell), NoLock),
							.result = (ReturnSetInfo *) fcinfo->resultinfo,
							.names_table = lfirst_oid(cell) != named_id,
							.may_read_indexes = is_primary,
							.context = AllocSetContextCreate(
								CurrentMemoryContext, "flake table check", ALLOCSET_DEFAULT_SIZES)};

		check_table(&check);
		MemoryContextDelete(check.context);
		relation_close(check.relation, NoLock);
	}
	return (Datum) 0;
}
