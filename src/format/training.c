/*
 * Learning a symbol table.
 *
 * It starts as the 256 single bytes. Each round cuts a sample into the current symbols, and makes
 * the next table of those symbols and pairs of neighbours that are used most. Lengths can double in
 * a round, and a symbol that longer ones have displaced drops out. The part of the sample that is
 * used doubles from round to round. That is faster, and also better: common strings take shape
 * before the table fills with their fragments.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/format/matcher.h"

#define SAMPLE_BYTES (512 * 1024)
#define MIN_SAMPLE_BYTES (16 * 1024)
#define SAMPLE_ONE_IN 4
#define ROUNDS 10
#define DOUBLING_ROUNDS 8

/* A use saves a code of over a byte, but a sample flatters what was chosen from it. */
#define BYTES_SAVED_PER_USE 0.7

/* A longer string gives a sample only so many of its bytes. */
#define MAX_SAMPLED_LENGTH 1024

#define NO_CODE PG_UINT16_MAX
#define MAX_USES 4095

/* A symbol of the current table, or two in a row. */
typedef struct Candidate
{
	uint16 first;
	uint16 second;
	uint16 uses;
	uint16 length;
} Candidate;

typedef struct Trainer
{
	const FlakeSymbols *symbols;
	double bytes_per_use; /* that a use in the round's sample saves in the whole chunk */
	Candidate *candidates;
	uint32 candidate_count;
	uint16 *followers;
} Trainer;

/* Multiples of the golden ratio spread evenly, so each prefix of the sample is a sample too. */
FlakeTexts
flake_texts_sample(FlakeTexts texts, uint32 bytes, FlakeArena *arena)
{
	uint64 total = Max(flake_texts_bytes(texts).length, 1);
	uint32 wanted = (uint32) Min((uint64) texts.count * bytes / total + 1, texts.count);
	uint32 *offsets = flake_arena_array(arena, uint32, wanted + 1);
	char *sample = flake_arena_alloc(arena, bytes + MAX_SAMPLED_LENGTH);
	uint32 rows = pg_nextpower2_32(texts.count);
	uint32 stride = (uint32) (rows * 0.6180339887) | 1;
	uint32 count = 0;

	offsets[0] = 0;
	for (uint32 row = 0; count < wanted && offsets[count] < bytes; row = (row + stride) % rows)
	{
		FlakeString string;

		if (row >= texts.count)
			continue;
		string = flake_text_at(texts, row);
		string.length = Min(string.length, MAX_SAMPLED_LENGTH);
		memcpy(sample + offsets[count], string.data, string.length);
		offsets[count + 1] = offsets[count] + string.length;
		count++;
	}
	return (FlakeTexts){sample, offsets, count};
}

/* Keeps a candidate that saves more than it takes to store. */
static inline void
propose(Trainer *trainer, uint32 first, uint32 second, uint32 uses)
{
	uint32 length = flake_symbol(trainer->symbols, first).length;

	if (second != NO_CODE)
		length += flake_symbol(trainer->symbols, second).length;
	if (length < 2 || length > FLAKE_SYMBOL_BYTES || uses * trainer->bytes_per_use <= length)
		return;
	trainer->candidates[trainer->candidate_count++] =
		(Candidate){(uint16) first, (uint16) second, (uint16) Min(uses, MAX_USES), (uint16) length};
}

/* Proposes "code" with each code that follows it more than once. "tally" is left all zero. */
static void
propose_pairs(Trainer *trainer, uint32 code, const uint16 *followers, uint32 count, uint32 *tally)
{
	for (uint32 index = 0; index < count; index++)
		tally[followers[index]]++;
	tally[FLAKE_MAX_SYMBOLS] = 0;
	for (uint32 index = 0; index < count; index++)
	{
		uint32 uses = tally[followers[index]];

		tally[followers[index]] = 0;
		if (uses > 1)
			propose(trainer, code, followers[index], uses);
	}
}

/* Sorts the followers by the code before them, so that counting pairs needs no hash table. */
static void
find_candidates(Trainer *trainer, FlakeParse parse, uint32 strings)
{
	uint32 ends[FLAKE_MAX_SYMBOLS + 1] = {0};
	uint32 tally[FLAKE_MAX_SYMBOLS + 1] = {0};
	uint32 start = 0;

	trainer->candidate_count = 0;
	for (uint32 at = 0; at < parse.offsets[strings]; at++)
		ends[parse.codes[at] + 1]++;
	for (uint32 code = 0; code < trainer->symbols->count; code++)
	{
		propose(trainer, code, NO_CODE, ends[code + 1]);
		ends[code + 1] += ends[code];
	}
	for (uint32 string = 0; string < strings; string++)
	{
		uint32 end = parse.offsets[string + 1];

		for (uint32 at = parse.offsets[string]; at < end; at++)
			trainer->followers[ends[parse.codes[at]]++] =
				at + 1 < end ? parse.codes[at + 1] : FLAKE_MAX_SYMBOLS;
	}
	for (uint32 code = 0; code < trainer->symbols->count; start = ends[code++])
		propose_pairs(trainer, code, trainer->followers + start, ends[code] - start, tally);
}

/* Leaves the "limit" candidates that are used most. */
static void
keep_best(Trainer *trainer, uint32 limit)
{
	uint32 with_uses[MAX_USES + 1] = {0};
	uint32 least = MAX_USES;
	uint32 kept = 0;

	for (uint32 index = 0; index < trainer->candidate_count; index++)
		with_uses[trainer->candidates[index].uses]++;
	for (; least > 0 && with_uses[least] <= limit; least--)
		limit -= with_uses[least];
	for (uint32 index = 0; index < trainer->candidate_count; index++)
	{
		Candidate candidate = trainer->candidates[index];

		if (candidate.uses < least || (candidate.uses == least && limit == 0))
			continue;
		limit -= candidate.uses == least;
		trainer->candidates[kept++] = candidate;
	}
	trainer->candidate_count = kept;
}

/* Writes the single bytes and the candidates as a table. */
static void
write_table(const Trainer *trainer, FlakeOutput *table)
{
	uint32 counts[FLAKE_SYMBOL_BYTES + 1] = {[1] = 256};
	Size next[FLAKE_SYMBOL_BYTES + 1];

	for (uint32 index = 0; index < trainer->candidate_count; index++)
		counts[trainer->candidates[index].length]++;
	for (int length = 1; length <= FLAKE_SYMBOL_BYTES; length++)
		flake_put_varint(table, counts[length]);
	for (int length = 1; length <= FLAKE_SYMBOL_BYTES; length++)
	{
		next[length] = table->length;
		flake_put_space(table, counts[length] * length);
	}
	for (int byte = 0; byte < 256; byte++)
		table->data[next[1] + byte] = (char) byte;
	for (uint32 index = 0; index < trainer->candidate_count; index++)
	{
		Candidate candidate = trainer->candidates[index];
		FlakeString first = flake_symbol(trainer->symbols, candidate.first);
		char *to = table->data + next[candidate.length];

		memcpy(to, first.data, first.length);
		if (candidate.second != NO_CODE)
			memcpy(to + first.length, flake_symbol(trainer->symbols, candidate.second).data,
				   candidate.length - first.length);
		next[candidate.length] += candidate.length;
	}
}

void
flake_symbols_train(FlakeTexts texts, FlakeOutput *table, FlakeArena *arena)
{
	uint32 total = flake_texts_bytes(texts).length;
	FlakeTexts sample = flake_texts_sample(
		texts, Min(Max(total / SAMPLE_ONE_IN, MIN_SAMPLE_BYTES), SAMPLE_BYTES), arena);
	uint32 sample_bytes = flake_texts_bytes(sample).length;
	FlakeMatcher *matcher = flake_matcher_create(arena);
	Trainer trainer = {
		.candidates = flake_arena_array(arena, Candidate, FLAKE_MAX_SYMBOLS + sample_bytes / 2),
		.followers = flake_arena_array(arena, uint16, sample_bytes)};

	flake_output_clear(table);
	write_table(&trainer, table);
	for (int round = 0; round < ROUNDS; round++)
	{
		FlakeString stored = {table->data, (uint32) table->length};
		FlakeTexts part = sample;
		int halvings = Max(DOUBLING_ROUNDS - round, 0);

		part.count = (sample.count + (1 << halvings) - 1) >> halvings;
		trainer.symbols =
			flake_symbols_open(flake_cursor(NULL, flake_string_copy(stored, arena)), arena);
		trainer.bytes_per_use =
			BYTES_SAVED_PER_USE * total / Max(flake_texts_bytes(part).length, 1);
		flake_matcher_load(matcher, trainer.symbols);
		find_candidates(&trainer, flake_matcher_parse(matcher, part), part.count);
		keep_best(&trainer, FLAKE_MAX_SYMBOLS - 256);
		flake_output_clear(table);
		write_table(&trainer, table);
	}
}
