/*
 * Choosing how a chunk's strings are compressed. Plain strings cost nothing to decode, symbols a
 * little, and zstd several times that, so each must beat the faster ones by a margin.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/format/frames.h"
#include "src/format/matcher.h"

#define SYMBOLS_MARGIN 0.85
#define ZSTD_MARGIN 0.7

/* Against symbols, zstd must also save this share of the bytes, or so many bytes a string. */
#define ZSTD_SAVED_SHARE 0.2
#define ZSTD_SAVED_BYTES 16.0

/* Fewer bytes do not repay the effort, or the table. */
#define MIN_ZSTD_BYTES 512
#define MIN_SYMBOL_BYTES (32 * 1024)

/* Long strings repeat long stretches, which symbols cannot use. */
#define MAX_SYMBOL_AVERAGE_LENGTH 1024

#define ZSTD_SAMPLE_FRAMES 2
#define SYMBOL_SAMPLE_BYTES (32 * 1024)

/* A large chunk's table is used again until its effect on a sample changes by this factor. */
#define MIN_REMEMBERED_BYTES (256 * 1024)
#define STALE_FACTOR 1.05
#define REMEMBERED_TABLES 16

typedef struct Remembered
{
	FlakeColumnKey column;
	FlakeString table; /* has no data in an unused entry */
	uint32 chunk_bytes;
	double share;
} Remembered;

/* Training costs as much as compressing a chunk, so a process keeps its latest tables. */
static Remembered remembered[REMEMBERED_TABLES];
static int next_replaced = 0;

/* The share of the bytes that zstd leaves, judged by frames as large as a block's would be. */
static double
zstd_share(FlakeTexts texts, FlakeArena *arena)
{
	FlakeString bytes = flake_texts_bytes(texts);
	uint32 length = Min(bytes.length / flake_blocks_of(texts.count), FLAKE_FRAME_BYTES);
	int frames = bytes.length / length >= 8 * ZSTD_SAMPLE_FRAMES ? ZSTD_SAMPLE_FRAMES : 1;
	Size size = 0;

	for (int frame = 0; frame < frames; frame++)
	{
		Size start = (Size) (bytes.length - length) * (frame + 1) / (frames + 1);

		size += flake_frame_size((FlakeString){bytes.data + start, length}, arena);
	}
	return (double) size / length / frames;
}

/* Makes "table" the plan's, and returns the share of the sample's bytes that its codes take. */
static double
try_table(FlakeTextPlan *plan, FlakeString table, FlakeTexts sample, FlakeArena *arena)
{
	uint32 codes;

	plan->table = flake_string_copy(table, arena);
	plan->symbols = flake_symbols_open(flake_cursor(NULL, plan->table), arena);
	flake_matcher_load(plan->matcher, plan->symbols);
	codes = flake_matcher_parse(plan->matcher, sample).offsets[sample.count];
	return (codes * plan->symbols->code_width / 8.0 + 1) / (flake_texts_bytes(sample).length + 1);
}

static Remembered *
recall_table(FlakeColumnKey column)
{
	for (Remembered *entry = remembered; entry < remembered + REMEMBERED_TABLES; entry++)
	{
		if (entry->table.data != NULL && entry->column.store_id == column.store_id &&
			entry->column.column_id == column.column_id)
			return entry;
	}
	return NULL;
}

static void
remember_table(Remembered fresh)
{
	Remembered *entry = recall_table(fresh.column);

	fresh.table.data = memcpy(MemoryContextAlloc(TopMemoryContext, fresh.table.length),
							  fresh.table.data, fresh.table.length);
	if (entry == NULL)
	{
		entry = &remembered[next_replaced];
		next_replaced = (next_replaced + 1) % REMEMBERED_TABLES;
	}
	if (entry->table.data != NULL)
		pfree(unconstify(char *, entry->table.data));
	*entry = fresh;
}

/* Gives the plan a symbol table, and returns the share of the bytes that codes and table take. */
static double
plan_symbols(FlakeTextPlan *plan, FlakeTexts texts, FlakeColumnKey column, FlakeArena *arena)
{
	uint32 total = flake_texts_bytes(texts).length;

	/* Leaving out a string shifts this sample off the one that training sees. */
	FlakeTexts shifted = {texts.bytes, texts.offsets + 1, texts.count - 1};
	FlakeTexts sample = flake_texts_sample(shifted, Min(total / 8, SYMBOL_SAMPLE_BYTES), arena);
	bool is_large = total >= MIN_REMEMBERED_BYTES;
	const Remembered *old = is_large ? recall_table(column) : NULL;
	double share = 0;

	plan->matcher = flake_matcher_create(arena);

	/* A much larger chunk can pay for a larger table. */
	if (old != NULL && total / 2 <= old->chunk_bytes)
		share = try_table(plan, old->table, sample, arena);
	if (old == NULL || share > old->share * STALE_FACTOR || share < old->share / STALE_FACTOR)
	{
		FlakeOutput table;

		flake_output_init(&table);
		flake_symbols_train(texts, &table, arena);
		share = try_table(plan, (FlakeString){table.data, (uint32) table.length}, sample, arena);
		pfree(table.data);
		if (is_large)
			remember_table((Remembered){column, plan->table, total, share});
	}
	return share + (double) plan->table.length / total;
}

FlakeTextPlan
flake_texts_plan(FlakeTexts texts, FlakeColumnKey column, FlakeArena *arena)
{
	FlakeTextPlan plan = {.encoding = FLAKE_ENCODING_PLAIN};
	uint32 total = flake_texts_bytes(texts).length;
	double best = 1;
	double zstd;

	if (total < MIN_ZSTD_BYTES)
		return plan;
	zstd = zstd_share(texts, arena);

	/* What zstd cannot shrink is noise, and not worth training on. */
	if (zstd < SYMBOLS_MARGIN && total >= MIN_SYMBOL_BYTES &&
		total / texts.count <= MAX_SYMBOL_AVERAGE_LENGTH)
	{
		double symbols = plan_symbols(&plan, texts, column, arena);

		if (symbols < SYMBOLS_MARGIN)
		{
			plan.encoding = FLAKE_ENCODING_SYMBOLS;
			best = symbols;
		}
	}
	if (zstd < best * ZSTD_MARGIN &&
		best - zstd > Min(ZSTD_SAVED_SHARE, ZSTD_SAVED_BYTES * texts.count / total))
		plan.encoding = FLAKE_ENCODING_ZSTD;
	return plan;
}
