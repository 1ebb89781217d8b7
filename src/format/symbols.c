/*
 * Reading a symbol table, and writing and reading the strings that use it.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/format/bitpack.h"
#include "src/format/integers.h"
#include "src/format/matcher.h"

/* Codes are unpacked, and the output's bound is checked, this many at a time. */
#define CODES_AT_ONCE 512

/* From one row in so many on, decoding all of them beats a mispredicted loop for each. */
#define DENSE_ONE_IN 3

FlakeSymbols *
flake_symbols_open(FlakeCursor cursor, FlakeArena *arena)
{
	FlakeSymbols *symbols = flake_arena_zeroed(arena, sizeof(FlakeSymbols));
	uint32 counts[FLAKE_SYMBOL_BYTES + 1];
	uint32 offset = 0;
	uint32 *place;

	for (int length = 1; length <= FLAKE_SYMBOL_BYTES; length++)
	{
		counts[length] =
			(uint32) flake_take_between(&cursor, 0, FLAKE_MAX_SYMBOLS - symbols->count);
		symbols->count += counts[length];
	}
	flake_require(&cursor, symbols->count > 1, "a symbol table that is too small");
	symbols->code_width = flake_bit_width(symbols->count - 1);
	place = symbols->places = flake_arena_array(arena, uint32, symbols->count);
	for (uint32 length = 1; length <= FLAKE_SYMBOL_BYTES; length++)
	{
		for (uint32 left = counts[length]; left > 0; left--, offset += length)
			*place++ = offset << 8 | length;
	}
	symbols->bytes = flake_take_bytes(&cursor, offset);
	return symbols;
}

void
flake_symbols_encode(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer)
{
	FlakeParse parse = flake_matcher_parse(plan->matcher, texts);
	Size count = parse.offsets[texts.count];
	int width = plan->symbols->code_width;
	FlakeBitWriter writer;
	Size at = 0;

	flake_put_varint(buffer, flake_texts_bytes(texts).length);
	flake_offsets_encode(parse.offsets, (int) texts.count, buffer);
	writer = flake_put_bits(buffer, count, width);
	for (const uint16 *codes = parse.codes; at + 4 <= count; at += 4, codes += 4)
		flake_write_bits(&writer,
						 codes[0] | (uint64) codes[1] << width | (uint64) codes[2] << 2 * width |
							 (uint64) codes[3] << 3 * width,
						 4 * width);
	for (; at < count; at++)
		flake_write_bits(&writer, parse.codes[at], width);
}

/* Writes 16 bytes whatever the symbol's length, and returns that. */
static FLAKE_INLINE Size
copy_symbol(const FlakeSymbols *symbols, uint32 code, char *to)
{
	FlakeString symbol = flake_symbol(symbols, code);

	memcpy(to, symbol.data, FLAKE_SYMBOL_BYTES);
	return symbol.length;
}

/* Decodes every code up to the last picked row's, noting where the bytes of each start. */
static void
decode_dense(const FlakeCursor *cursor, const FlakeCodedTexts *block, FlakePick pick,
			 FlakeString *strings, FlakeArena *arena)
{
	FlakeSymbols symbols = *block->symbols;
	uint32 count = block->offsets[flake_pick_span(pick).count];
	Size slack = Min(count, CODES_AT_ONCE) * FLAKE_SYMBOL_BYTES;
	char *bytes = flake_arena_alloc(arena, block->bytes + slack);
	uint32 *starts = flake_arena_array(arena, uint32, count + (Size) 1);
	Size length = 0;

	for (Size first = 0; first < count; first += CODES_AT_ONCE)
	{
		FlakePacked packed = {block->bits + first / 8 * symbols.code_width, symbols.code_width, 0,
							  1};
		int piece = (int) Min(count - first, CODES_AT_ONCE);
		uint32 *codes = starts + first;

		flake_unpack_codes(packed, flake_pick_all(piece), symbols.count - 1, codes);
#pragma GCC unroll 4
		for (int index = 0; index < piece; index++)
		{
			uint32 code = codes[index];

			codes[index] = (uint32) length;
			length += copy_symbol(&symbols, code, bytes + length);
		}
		flake_require(cursor, length <= block->bytes, "symbols longer than their block");
	}
	starts[count] = (uint32) length;
	for (int index = 0; index < pick.count; index++)
	{
		const uint32 *offset = block->offsets + flake_pick_row(pick, index);

		strings[index] =
			(FlakeString){bytes + starts[offset[0]], starts[offset[1]] - starts[offset[0]]};
	}
}

static FLAKE_INLINE FlakeString
expand(const FlakeSymbols *symbols, const char *bits, Size first, Size end, char *start)
{
	char *to = start;

	for (Size at = first; at < end; at++)
	{
		uint32 code = (uint32) flake_read_bits(bits, symbols->code_width, at);

		to += copy_symbol(symbols, Min(code, symbols->count - 1), to);
	}
	return (FlakeString){start, (uint32) (to - start)};
}

FlakeString
flake_symbols_expand(const FlakeSymbols *symbols, const char *bits, Size first, Size end,
					 FlakeArena *arena)
{
	return expand(symbols, bits, first, end,
				  flake_arena_alloc(arena, (end - first) * FLAKE_SYMBOL_BYTES + 1));
}

static void
decode_sparse(const FlakeCodedTexts *block, FlakePick pick, FlakeString *strings, FlakeArena *arena)
{
	FlakeSymbols symbols = *block->symbols;
	Size count = 0;
	char *to;

	for (int index = 0; index < pick.count; index++)
		count += block->offsets[pick.positions[index] + 1] - block->offsets[pick.positions[index]];
	to = flake_arena_alloc(arena, count * FLAKE_SYMBOL_BYTES + 1);
	for (int index = 0; index < pick.count; index++)
	{
		const uint32 *offset = block->offsets + pick.positions[index];

		strings[index] = expand(&symbols, block->bits, offset[0], offset[1], to);
		to += strings[index].length;
	}
}

void
flake_take_coded_texts(FlakeCursor *cursor, FlakePick pick, const FlakeSymbols *symbols,
					   FlakeCodedTexts *block)
{
	uint64 codes;

	flake_require(cursor, symbols != NULL, "codes without a symbol table");
	block->symbols = symbols;
	block->bytes = (uint32) flake_take_between(cursor, 0, FLAKE_MAX_CHUNK_BYTES);
	codes = flake_offsets_decode(cursor, pick, block->offsets);
	block->bits = flake_take_bytes(cursor, flake_packed_bytes(codes, symbols->code_width));
	flake_require(cursor, block->bytes <= codes * FLAKE_SYMBOL_BYTES,
				  "symbols shorter than their block");
}

void
flake_symbols_decode(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
					 FlakeString *strings)
{
	FlakeCodedTexts block;

	flake_take_coded_texts(cursor, pick, source->symbols, &block);
	if (pick.count * DENSE_ONE_IN >= flake_pick_span(pick).count)
		decode_dense(cursor, &block, pick, strings, source->arena);
	else
		decode_sparse(&block, pick, strings, source->arena);
}
