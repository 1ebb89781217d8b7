/*
 * Choosing how a chunk's strings are compressed. Plain strings cost nothing to decode, symbols a
 * little, and zstd several times that, so each must beat the faster ones by a margin.
 */
#include "postgres.h"

#include "src/format/frames.h"
#include "src/format/matcher.h"

#define SYMBOLS_MARGIN 0.85
#define ZSTD_MARGIN 0.6

/* Fewer bytes do not repay the effort, or the table. */
#define MIN_ZSTD_BYTES 512
#define MIN_SYMBOL_BYTES (32 * 1024)

/* Long strings repeat long stretches, which symbols cannot use. */
#define MAX_SYMBOL_AVERAGE_LENGTH 1024

#define ZSTD_SAMPLE_FRAMES 2
#define SYMBOL_SAMPLE_BYTES (32 * 1024)

/* A table is kept if it is small beside the rows, and until it does this much worse than at first.
 */
#define MIN_REMEMBERED_BYTES (256 * 1024)
#define STALE_FACTOR 1.05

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

static void
remember_table(FlakeTextMemory *memory, FlakeString table, double share)
{
	char *copy =
		memcpy(MemoryContextAlloc(memory->context, table.length), table.data, table.length);

	if (memory->table.data != NULL)
		pfree(unconstify(char *, memory->table.data));
	memory->table = (FlakeString){copy, table.length};
	memory->share = share;
}

/* Gives the plan a symbol table, and returns the share of the bytes that codes and table take. */
static double
plan_symbols(FlakeTextPlan *plan, FlakeTexts texts, FlakeTextMemory *memory, FlakeArena *arena)
{
	uint32 total = flake_texts_bytes(texts).length;

	/* Leaving out a string shifts this sample off the one that training sees. */
	FlakeTexts shifted = {texts.bytes, texts.offsets + 1, texts.count - 1};
	FlakeTexts sample = flake_texts_sample(shifted, Min(total / 8, SYMBOL_SAMPLE_BYTES), arena);
	bool is_large = total >= MIN_REMEMBERED_BYTES;
	double share = 0;

	plan->matcher = flake_matcher_create(arena);
	if (is_large && memory->table.data != NULL)
		share = try_table(plan, memory->table, sample, arena);
	if (share == 0 || share > memory->share * STALE_FACTOR)
	{
		FlakeBuffer table;

		flake_buffer_init(&table);
		flake_symbols_train(texts, &table, arena);
		share = try_table(plan, (FlakeString){table.data, (uint32) table.length}, sample, arena);
		pfree(table.data);
		if (is_large)
			remember_table(memory, plan->table, share);
	}
	return share + (double) plan->table.length / total;
}

FlakeTextPlan
flake_texts_plan(FlakeTexts texts, FlakeTextMemory *memory, FlakeArena *arena)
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
		double symbols = plan_symbols(&plan, texts, memory, arena);

		if (symbols < SYMBOLS_MARGIN)
		{
			plan.encoding = FLAKE_ENCODING_SYMBOLS;
			best = symbols;
		}
	}
	if (zstd < best * ZSTD_MARGIN)
		plan.encoding = FLAKE_ENCODING_ZSTD;
	return plan;
}
