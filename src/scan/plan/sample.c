/*
 * Draws a table's sample: evenly spaced blocks, and in each one row of every so many.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/ahead/ahead.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/format/layout.h"
#include "src/format/sketch.h"
#include "src/scan/json/read.h"
#include "src/scan/plan/plan.h"
#include "src/scan/plan/sample.h"
#include "src/scan/plan/statistics.h"

/* For a table with too many blocks to take some of each. Every piece costs a read. */
#define SPARSE_PIECES 32

#define WIDEST_COLUMN 256
#define MOST_PATHS 32

typedef struct Column
{
	AttrNumber attribute;
	Oid type;
	const char *path;	   /* all that tells a path column from others; or NULL */
	FlakeRowStore *values; /* NULL for a path whose values are long */
} Column;

typedef struct Combination
{
	Bitmapset *attributes;
	double distinct;
} Combination;

typedef struct CachedSample
{
	FlakeSample sample;
	dlist_node link;
	MemoryContextCallback eviction;
	const FlakeManifest *manifest;
	List *columns;
	int path_count;
	List *combinations;
} CachedSample;

/* The sampled rows that have one combination of values. */
typedef struct Tally
{
	uint64 hash;
	uint16 rows;
	uint16 piece;
	uint16 rows_in_piece;
} Tally;

/* What is being read of a sample. */
typedef struct Drawing
{
	const FlakeSample *sample;
	AttrNumber attribute;
	const FlakePathColumn *path; /* or NULL */
} Drawing;

static dlist_head cached_samples = DLIST_STATIC_INIT(cached_samples);

static void
pick_blocks(FlakeSample *sample, const FlakeManifest *manifest)
{
	int64 blocks = 0;
	int64 passed = 0;
	int index = 0;

	for (int position = 0; position < manifest->count; position++)
		blocks += flake_blocks_of(manifest->partitions[position].ref.rows);
	sample->piece_count = blocks <= FLAKE_SAMPLE_PIECES ? (int) blocks : SPARSE_PIECES;
	sample->block_share = (double) sample->piece_count / (double) blocks;
	for (int piece = 0; piece < sample->piece_count; piece++)
	{
		int64 wanted = (2 * (int64) piece + 1) * blocks / (2 * (int64) sample->piece_count);

		while (passed + flake_blocks_of(manifest->partitions[index].ref.rows) <= wanted)
			passed += flake_blocks_of(manifest->partitions[index++].ref.rows);
		sample->pieces[piece].partition = &manifest->partitions[index];
		sample->pieces[piece].block = (int) (wanted - passed);
	}
}

static void
share_rows(FlakeSample *sample)
{
	int available = 0;

	for (int index = 0; index < sample->piece_count; index++)
		available += flake_rows_in_block(sample->pieces[index].partition->ref.rows,
										 sample->pieces[index].block);
	for (int index = 0; index < sample->piece_count; index++)
	{
		FlakeSamplePiece *piece = &sample->pieces[index];
		int rows = flake_rows_in_block(piece->partition->ref.rows, piece->block);

		piece->first = sample->rows;
		piece->count = Max(rows * FLAKE_SAMPLE_ROWS / Max(available, FLAKE_SAMPLE_ROWS), 1);
		sample->rows += piece->count;
	}
}

/* Pages are safe to read only under a snapshot. A tiny table's rows are all inline. */
static FlakeManifest *
readable_manifest(Relation relation)
{
	uint64 other_rows;
	FlakeManifest *manifest;

	if (!ActiveSnapshotSet() || !IsMVCCSnapshot(GetActiveSnapshot()))
		return NULL;
	manifest = flake_table_planning_manifest(relation, &other_rows);
	if (other_rows <= manifest->rows)
		return manifest;
	if (other_rows >= FLAKE_SMALL_TABLE_ROWS || flake_table_has_unpublished_rows(relation))
		return NULL;
	return flake_table_manifest_quietly(relation, GetActiveSnapshot());
}

static void
evict_sample(void *link)
{
	dlist_delete(link);
}

FlakeSample *
flake_sample(Relation relation)
{
	const FlakeManifest *manifest = readable_manifest(relation);
	CachedSample *cached;
	dlist_iter iterator;

	if (manifest == NULL || manifest->count == 0)
		return NULL;
	dlist_foreach(iterator, &cached_samples)
	{
		cached = dlist_container(CachedSample, link, iterator.cur);
		if (cached->manifest == manifest)
			return &cached->sample;
	}

	cached = MemoryContextAllocZero(manifest->context, sizeof(CachedSample));
	cached->manifest = manifest;
	cached->sample.table_rows = (double) manifest->rows;
	pick_blocks(&cached->sample, manifest);
	share_rows(&cached->sample);
	cached->eviction = (MemoryContextCallback){.func = evict_sample, .arg = &cached->link};
	MemoryContextRegisterResetCallback(manifest->context, &cached->eviction);
	dlist_push_head(&cached_samples, &cached->link);
	return &cached->sample;
}

/* A fixed step could fall in with a period of the data. */
static const FlakePosition *
pick_positions(const FlakeSamplePiece *piece, FlakeArena *arena)
{
	FlakePosition *positions = flake_arena_array(arena, FlakePosition, piece->count);
	int rows = flake_rows_in_block(piece->partition->ref.rows, piece->block);

	for (int index = 0; index < piece->count; index++)
	{
		int first = index * rows / piece->count;
		int choices = (index + 1) * rows / piece->count - first;

		positions[index] =
			(FlakePosition) (first + flake_sketch_hash_int(piece->first + index) % choices);
	}
	return positions;
}

/* The blocks of this piece and of those after it that lie in its partition. */
static uint64
blocks_from(const FlakeSample *sample, int first)
{
	const FlakePartition *partition = sample->pieces[first].partition;
	uint64 blocks = 0;

	for (int index = first;
		 index < sample->piece_count && sample->pieces[index].partition == partition; index++)
		blocks |= UINT64CONST(1) << sample->pieces[index].block;
	return blocks;
}

static void
open_partition(FlakeReader *reader, const FlakeSample *sample, int first)
{
	const FlakePartition *partition = sample->pieces[first].partition;

	if (partition->inlined != NULL)
		flake_reader_open_inline(reader, &partition->ref, partition->inlined);
	else
		flake_reader_open(reader, &partition->ref, blocks_from(sample, first));
}

/* A partition's position is the number of its first piece. */
static const FlakePartition *
seek_partition(void *state, int *position)
{
	const FlakeSample *sample = ((const Drawing *) state)->sample;

	while (*position > 0 && *position < sample->piece_count &&
		   sample->pieces[*position].partition == sample->pieces[*position - 1].partition)
		(*position)++;
	return *position < sample->piece_count ? sample->pieces[*position].partition : NULL;
}

static void
foresee_pieces(void *state, int position, FlakeWishes *wishes)
{
	const Drawing *drawing = state;
	uint64 blocks = blocks_from(drawing->sample, position);

	if (drawing->path != NULL)
		flake_path_wish(drawing->path, wishes, blocks);
	else
		flake_wish_attribute(wishes, drawing->attribute, blocks);
}

static void
read_column(const FlakeSample *sample, Relation relation, Column *column,
			const FlakePathColumn *path)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake sampling", ALLOCSET_DEFAULT_SIZES));
	FlakeReader *reader = flake_reader_create(relation);
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);
	Drawing *drawing = palloc(sizeof(Drawing));
	FlakeAhead *ahead =
		flake_ahead_create(relation, (FlakeRoute){seek_partition, foresee_pieces, drawing});

	*drawing = (Drawing){sample, column->attribute, path};
	flake_ahead_start(ahead, FLAKE_READS_ALL);
	for (int index = 0; index < sample->piece_count && column->values != NULL; index++)
	{
		const FlakeSamplePiece *piece = &sample->pieces[index];
		FlakePick pick = {.count = piece->count, .positions = pick_positions(piece, arena)};
		FlakeVector vector;

		CHECK_FOR_INTERRUPTS();
		if (index == 0 || piece->partition != piece[-1].partition)
		{
			flake_ahead_open(ahead, 0, index, piece->partition);
			open_partition(reader, sample, index);
		}
		vector = path ? flake_path_pick(path, reader, piece->block, pick, arena)
					  : flake_reader_pick(reader, column->attribute, piece->block, pick, arena);
		flake_row_store_append(column->values, &vector, NULL, piece->count);
		if (path != NULL &&
			flake_row_store_memory(column->values) > (Size) FLAKE_SAMPLE_ROWS * WIDEST_COLUMN)
		{
			flake_row_store_free(column->values);
			column->values = NULL;
		}
		flake_arena_reset(arena);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* The column joins the cache only once it is complete. */
static const FlakeRowStore *
add_column(CachedSample *cached, Relation relation, Column wanted, const FlakePathColumn *path)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake sample", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeType type = flake_type(wanted.type);
	Column *column = palloc(sizeof(Column));

	*column = (Column){wanted.attribute, wanted.type, path ? pstrdup(wanted.path) : NULL,
					   flake_row_store_create(&type, 1)};
	MemoryContextSwitchTo(caller);
	read_column(&cached->sample, relation, column, path);
	MemoryContextSetParent(context, cached->manifest->context);
	MemoryContextSwitchTo(cached->manifest->context);
	cached->columns = lappend(cached->columns, column);
	MemoryContextSwitchTo(caller);
	return column->values;
}

const FlakeRowStore *
flake_sample_column(FlakeSample *sample, Relation relation, AttrNumber number)
{
	CachedSample *cached = (CachedSample *) sample;
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), number - 1);
	ListCell *cell;

	foreach(cell, cached->columns)
	{
		const Column *column = lfirst(cell);

		if (column->attribute == number && column->type == attribute->atttypid &&
			column->path == NULL)
			return column->values;
	}
	if (flake_mean_width(cached->manifest, attribute) > WIDEST_COLUMN)
		return NULL;
	return add_column(cached, relation, (Column){number, attribute->atttypid}, NULL);
}

const FlakeRowStore *
flake_sample_path(FlakeSample *sample, Relation relation, const FlakePathColumn *path)
{
	CachedSample *cached = (CachedSample *) sample;
	Column wanted = {path->attribute, flake_path_type(path),
					 psprintf("%d %d %s", path->form, path->casts_text,
							  flake_path_name(path, RelationGetDescr(relation)))};
	ListCell *cell;

	foreach(cell, cached->columns)
	{
		const Column *column = lfirst(cell);

		if (column->attribute == wanted.attribute && column->type == wanted.type &&
			column->path != NULL && strcmp(column->path, wanted.path) == 0)
			return column->values;
	}
	return cached->path_count++ < MOST_PATHS ? add_column(cached, relation, wanted, path) : NULL;
}

static uint64
hash_value(const FlakeVector *vector, int row)
{
	switch (vector->kind)
	{
		case FLAKE_FLOAT:
			return flake_sketch_hash_float(vector->floats[row]);
		case FLAKE_DECIMAL:
			return flake_sketch_hash_decimal(vector->ints[row], vector->scale);
		case FLAKE_BYTES:
			return flake_sketch_hash_bytes(flake_vector_string(vector, row));
		default:
			return flake_sketch_hash_int(vector->ints[row]);
	}
}

void
flake_sample_hash(const FlakeVector *vector, int count, uint64 *hashes)
{
	for (int row = 0; row < count; row++)
		hashes[row] = flake_sketch_hash_int(
			hashes[row] ^ (flake_vector_is_null(vector, row) ? 0 : hash_value(vector, row)));
}

/* A NULL equals nothing, so it gets a hash of its own. */
static void
add_to_hashes(const FlakeSample *sample, const FlakeRowStore *values, uint64 *hashes)
{
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);

	for (int first = 0; first < sample->rows; first += FLAKE_BATCH_ROWS)
	{
		int count = Min(sample->rows - first, FLAKE_BATCH_ROWS);
		FlakeVector vector = flake_row_store_slice(values, 0, first, count, arena);

		flake_sample_hash(&vector, count, hashes + first);
		for (int row = 0; vector.nulls != NULL && row < count; row++)
			hashes[first + row] += vector.nulls[row] ? first + row : 0;
	}
	flake_arena_free(arena);
}

/*
 * Equal pairs in the sample tell how many rows share a row's values. Two rows of one block are far
 * likelier to be drawn together than two others, so those pairs are scaled up less.
 */
static double
distinct_from_pairs(const FlakeSample *sample, const uint64 *hashes)
{
	int slots = 2 * sample->rows;
	Tally *tallies = palloc0(sizeof(Tally) * slots);
	double share = Min(sample->rows / sample->table_rows, 1);
	double near_pairs = 0;
	double far_pairs = 0;

	for (int piece = 0; piece < sample->piece_count; piece++)
	{
		for (int index = 0; index < sample->pieces[piece].count; index++)
		{
			uint64 hash = hashes[sample->pieces[piece].first + index];
			Tally *tally = &tallies[hash % slots];

			while (tally->rows > 0 && tally->hash != hash)
				tally = tally + 1 < tallies + slots ? tally + 1 : tallies;
			if (tally->piece != piece)
				tally->rows_in_piece = 0;
			near_pairs += tally->rows_in_piece;
			far_pairs += tally->rows - tally->rows_in_piece;
			*tally = (Tally){hash, tally->rows + 1, piece, tally->rows_in_piece + 1};
		}
	}
	pfree(tallies);
	return sample->table_rows / (1 + 2 * (near_pairs * sample->block_share + far_pairs) /
										 (share * share * sample->table_rows));
}

static double
count_distinct(FlakeSample *sample, Relation relation, const Bitmapset *attributes)
{
	uint64 *hashes = palloc0(sizeof(uint64) * sample->rows);
	int attribute = -1;

	while ((attribute = bms_next_member(attributes, attribute)) >= 0)
	{
		const FlakeRowStore *values = flake_sample_column(sample, relation, (AttrNumber) attribute);

		if (values == NULL)
			return 0;
		add_to_hashes(sample, values, hashes);
	}
	return distinct_from_pairs(sample, hashes);
}

double
flake_sample_distinct(FlakeSample *sample, Relation relation, const Bitmapset *attributes)
{
	CachedSample *cached = (CachedSample *) sample;
	Combination *combination;
	MemoryContext caller;
	ListCell *cell;
	double distinct;

	foreach(cell, cached->combinations)
	{
		combination = lfirst(cell);
		if (bms_equal(combination->attributes, attributes))
			return combination->distinct;
	}
	distinct = count_distinct(sample, relation, attributes);
	caller = MemoryContextSwitchTo(cached->manifest->context);
	combination = palloc(sizeof(Combination));
	*combination = (Combination){bms_copy(attributes), distinct};
	cached->combinations = lappend(cached->combinations, combination);
	MemoryContextSwitchTo(caller);
	return distinct;
}
