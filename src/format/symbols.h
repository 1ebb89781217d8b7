/*
 * Symbol-table compression: a string is a list of codes, each of which stands for 1 to 16 bytes.
 * Unlike zstd it decodes any one string alone, and at one fixed-size copy a code.
 */
#ifndef FLAKE_SYMBOLS_H
#define FLAKE_SYMBOLS_H

#include "src/format/texts.h"

#define FLAKE_SYMBOL_BYTES 16
#define FLAKE_SYMBOL_CODE_BITS 12
#define FLAKE_MAX_SYMBOLS (1 << FLAKE_SYMBOL_CODE_BITS)

/* A table as it is stored: the symbols in order of length, and numbered in that order. */
struct FlakeSymbols
{
	const char *bytes;
	uint32 count;
	int code_width;
	uint32 *places; /* of each symbol: its offset in "bytes" times 256, plus its length */
};

/* The result points into the cursor's bytes. */
extern FlakeSymbols *flake_symbols_open(FlakeCursor cursor, FlakeArena *arena);

static inline FlakeString
flake_symbol(const FlakeSymbols *symbols, uint32 code)
{
	return (FlakeString){symbols->bytes + (symbols->places[code] >> 8),
						 symbols->places[code] & 0xFF};
}

extern void flake_symbols_encode(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer);
extern void flake_symbols_decode(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
								 FlakeString *strings);

/* A stream whose codes are located and not yet expanded. */
typedef struct FlakeCodedTexts
{
	const FlakeSymbols *symbols;
	const char *bits;
	uint32 bytes;						  /* of all strings */
	uint32 offsets[FLAKE_BATCH_ROWS + 1]; /* of each string's first code, as far as picked */
} FlakeCodedTexts;

extern void flake_take_coded_texts(FlakeCursor *cursor, FlakePick pick, const FlakeSymbols *symbols,
								   FlakeCodedTexts *block);

/* The string of the codes from "first" to below "end". */
extern FlakeString flake_symbols_expand(const FlakeSymbols *symbols, const char *bits, Size first,
										Size end, FlakeArena *arena);

/* Learns a table from a sample, and appends it to "table". */
extern void flake_symbols_train(FlakeTexts texts, FlakeOutput *table, FlakeArena *arena);

/* About "bytes" bytes of the strings, from all over them. */
extern FlakeTexts flake_texts_sample(FlakeTexts texts, uint32 bytes, FlakeArena *arena);

#endif
