/*
 * The encodings of byte strings.
 */
#include "postgres.h"

#include "src/format/frames.h"
#include "src/format/integers.h"
#include "src/format/symbols.h"

/* Cutting a block into symbols takes twice its size in memory. */
#define MAX_SYMBOL_BLOCK_BYTES (8 * 1024 * 1024)

typedef struct Codec
{
	void (*encode)(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer);
	void (*decode)(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
				   FlakeString *strings);
} Codec;

/* Constant */

static bool
is_constant(FlakeTexts texts)
{
	FlakeString first = flake_text_at(texts, 0);

	for (uint32 index = 1; index < texts.count; index++)
	{
		if (!flake_string_equal(flake_text_at(texts, index), first))
			return false;
	}
	return true;
}

static void
constant_encode(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer)
{
	flake_put_string(buffer, flake_text_at(texts, 0));
}

static void
constant_decode(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
				FlakeString *strings)
{
	FlakeString value = flake_take_string(cursor);

	for (int index = 0; index < pick.count; index++)
		strings[index] = value;
}

/* Plain */

static void
plain_encode(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer)
{
	FlakeString bytes = flake_texts_bytes(texts);

	flake_offsets_encode(texts.offsets, (int) texts.count, buffer);
	flake_put_bytes(buffer, bytes.data, bytes.length);
}

static void
plain_decode(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
			 FlakeString *strings)
{
	uint32 offsets[FLAKE_BATCH_ROWS + 1];
	uint32 total = flake_offsets_decode(cursor, pick, offsets);
	FlakeTexts texts = {flake_take_bytes(cursor, total), offsets};

	for (int index = 0; index < pick.count; index++)
		strings[index] = flake_text_at(texts, flake_pick_row(pick, index));
}

/* zstd */

static void
zstd_encode(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer)
{
	flake_offsets_encode(texts.offsets, (int) texts.count, buffer);
	flake_frames_encode(flake_texts_bytes(texts), buffer);
}

/* Picked strings that no whole frame separates are inflated together. Returns where those end. */
static int
end_of_stretch(FlakePick pick, int first, const uint32 *offsets)
{
	int index = first + 1;

	while (index < pick.count &&
		   offsets[flake_pick_row(pick, index)] / FLAKE_FRAME_BYTES <=
			   offsets[flake_pick_row(pick, index - 1) + 1] / FLAKE_FRAME_BYTES + 1)
		index++;
	return index;
}

static void
zstd_decode(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
			FlakeString *strings)
{
	uint32 offsets[FLAKE_BATCH_ROWS + 1];
	FlakeFrameReader reader = {cursor, flake_offsets_decode(cursor, pick, offsets)};

	for (int index = 0; index < pick.count;)
	{
		int end = end_of_stretch(pick, index, offsets);
		uint32 end_offset = offsets[flake_pick_row(pick, end - 1) + 1];
		uint32 start;
		char *bytes;

		flake_frames_skip(&reader, offsets[flake_pick_row(pick, index)]);
		start = reader.done;
		bytes = flake_arena_alloc(
			source->arena, Min(TYPEALIGN(FLAKE_FRAME_BYTES, end_offset), reader.total) - start);
		flake_frames_inflate(&reader, end_offset, bytes);
		for (; index < end; index++)
		{
			int row = flake_pick_row(pick, index);

			strings[index] =
				(FlakeString){bytes + (offsets[row] - start), offsets[row + 1] - offsets[row]};
		}
	}
	flake_frames_skip(&reader, reader.total);
}

static const Codec codecs[FLAKE_ENCODING_COUNT] = {
	[FLAKE_ENCODING_CONSTANT] = {constant_encode, constant_decode},
	[FLAKE_ENCODING_PLAIN] = {plain_encode, plain_decode},
	[FLAKE_ENCODING_SYMBOLS] = {flake_symbols_encode, flake_symbols_decode},
	[FLAKE_ENCODING_ZSTD] = {zstd_encode, zstd_decode},
};

void
flake_texts_encode(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer)
{
	FlakeEncoding encoding = plan->encoding;

	if ((texts.count > 1 || encoding == FLAKE_ENCODING_PLAIN) && is_constant(texts))
		encoding = FLAKE_ENCODING_CONSTANT;
	else if (encoding == FLAKE_ENCODING_SYMBOLS &&
			 flake_texts_bytes(texts).length > MAX_SYMBOL_BLOCK_BYTES)
		encoding = FLAKE_ENCODING_ZSTD;
	flake_put_encoding(buffer, encoding);
	codecs[encoding].encode(texts, plan, buffer);
}

static uint8
take_encoding(FlakeCursor *cursor)
{
	uint8 encoding = flake_take_byte(cursor);

	flake_require(cursor, encoding < FLAKE_ENCODING_COUNT && codecs[encoding].decode != NULL,
				  "an unknown encoding of strings");
	return encoding;
}

bool
flake_texts_decode(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
				   FlakeString *strings)
{
	uint8 encoding = take_encoding(cursor);

	codecs[encoding].decode(cursor, pick, source, strings);
	return encoding == FLAKE_ENCODING_CONSTANT;
}

void
flake_texts_skip(FlakeCursor *cursor, int rows, const FlakeSymbols *symbols)
{
	uint8 encoding = take_encoding(cursor);
	FlakePick first = {.rows = rows, .count = 1};
	FlakeCodedTexts coded;
	FlakeString string;

	if (encoding == FLAKE_ENCODING_SYMBOLS)
		flake_take_coded_texts(cursor, first, symbols, &coded);
	else if (encoding == FLAKE_ENCODING_ZSTD)
	{
		FlakeFrameReader reader = {cursor, flake_offsets_decode(cursor, first, coded.offsets)};

		flake_frames_skip(&reader, reader.total);
	}
	else
		codecs[encoding].decode(cursor, first, NULL, &string);
}
