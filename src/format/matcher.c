/*
 * Finding the longest symbol at a place in a string.
 *
 * One byte always matches, and a binary search over the lengths 2 to 16 takes four probes of a hash
 * table. For the search to go on to longer symbols, the table also has those of their prefixes at
 * which it turns that way; such an entry names the longest symbol within the prefix. Entries hold a
 * fingerprint and not the bytes, so the result is compared with the text once at the end.
 *
 * Keys are grouped into buckets, and each bucket has a displacement that moves its keys to free
 * slots. A probe thus reads one slot and has no branch, but it does wait for the probe before it.
 * Many strings therefore take each step in turn, which lets the CPU overlap them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/base/cpu.h"
#include "src/format/matcher.h"
#include "src/format/sketch.h"

#define PROBES 4
#define FIRST_LENGTH 9

#define SLOTS (4 * FLAKE_MAX_SYMBOLS)
#define BUCKETS FLAKE_MAX_SYMBOLS
#define MAX_KEYS (PROBES * FLAKE_MAX_SYMBOLS)

#define STRINGS_IN_TURN 128

/* A code, and above it the symbol's length less 1. In a slot, the fingerprint is above that. */
typedef uint16 Match;

struct FlakeMatcher
{
	uint32 slots[SLOTS];
	uint8 displacements[BUCKETS];
	FlakeSymbols symbols;
	FlakeArena *arena;
	FlakeParse parse;
	Size code_capacity;
	Size offset_capacity;

	/* While a table is loaded: the distinct keys of each bucket, as lists that 0 ends. */
	uint16 first_key[BUCKETS];
	uint16 next_key[MAX_KEYS];
	uint16 key_slots[MAX_KEYS];
};

/* After the first probe only one of the text's two words is in question. */
typedef struct Search
{
	uint64 word;
	uint64 seed;   /* stands for the first word, if "word" is the second */
	uint32 length; /* of the next probe, within "word" */
	uint32 best;
} Search;

/* A string that is being cut. */
typedef struct Progress
{
	uint32 at;
	uint32 end;
	uint32 code_at;
	uint32 string;
} Progress;

/* Loading from 16 - n gives a mask of n bytes. */
static const uint64 mask_bytes[] = {PG_UINT64_MAX, PG_UINT64_MAX, 0, 0};

static FLAKE_INLINE uint64
mask_word(Size length, int word)
{
	return flake_load64((const char *) mask_bytes + FLAKE_SYMBOL_BYTES - length + 8 * word);
}

static FLAKE_INLINE uint64
hash_key(uint64 seed, uint64 word, Size length)
{
	uint128 product =
		(uint128) ((word & mask_word(length, 0)) + seed + (length << 59)) * FLAKE_HASH_FIRST;

	return (uint64) product ^ (uint64) (product >> 64);
}

static FLAKE_INLINE uint64
seed_of(uint64 first_word)
{
	return (first_word + 1) * FLAKE_HASH_SECOND;
}

static FLAKE_INLINE Size
bucket_of(uint64 hash)
{
	return hash % BUCKETS;
}

static FLAKE_INLINE Size
undisplaced_slot(uint64 hash)
{
	return hash / (PG_UINT64_MAX / SLOTS + 1);
}

static FLAKE_INLINE Size
slot_of(const FlakeMatcher *matcher, uint64 hash)
{
	return undisplaced_slot(hash) ^ matcher->displacements[bucket_of(hash)];
}

static FLAKE_INLINE uint32
fingerprint(uint64 hash)
{
	return (uint32) hash & 0xFFFF0000;
}

static FLAKE_INLINE uint32
match_length(Match match)
{
	return (match >> FLAKE_SYMBOL_CODE_BITS) + 1;
}

static FLAKE_INLINE uint32
match_code(Match match)
{
	return match & (FLAKE_MAX_SYMBOLS - 1);
}

/* Returns all ones, and sets "best", if the table has the key. */
static FLAKE_INLINE uint64
look_up(const FlakeMatcher *matcher, uint64 hash, uint32 *best)
{
	uint32 match = matcher->slots[slot_of(matcher, hash)] ^ fingerprint(hash);
	uint64 hit = -(uint64) (match <= PG_UINT16_MAX);

	*best ^= (*best ^ match) & hit;
	return hit;
}

/* The first probe. Past the text's end it sees 0xFF, which few symbols have and UTF-8 never. */
static FLAKE_INLINE Search
begin_search(const FlakeMatcher *matcher, const char *text, Size available)
{
	Size length = Min(available, FLAKE_SYMBOL_BYTES);
	uint64 first = flake_load64(text) | ~mask_word(length, 0);
	uint64 second = flake_load64(text + 8) | ~mask_word(length, 1);
	uint32 best = (uint8) first;
	uint64 hit = look_up(matcher, hash_key(seed_of(first), second, FIRST_LENGTH - 8), &best);

	return (Search){first ^ ((first ^ second) & hit), seed_of(first) & hit, FIRST_LENGTH - 4, best};
}

static FLAKE_INLINE void
probe(const FlakeMatcher *matcher, Search *search, uint32 step)
{
	uint64 hit =
		look_up(matcher, hash_key(search->seed, search->word, search->length), &search->best);

	search->length += (2 * step & hit) - step;
}

static FLAKE_INLINE Match
end_search(const FlakeMatcher *matcher, Match best, const char *text, Size available)
{
	FlakeString symbol = flake_symbol(&matcher->symbols, match_code(best));
	uint64 first = (flake_load64(text) ^ flake_load64(symbol.data)) & mask_word(symbol.length, 0);
	uint64 second =
		(flake_load64(text + 8) ^ flake_load64(symbol.data + 8)) & mask_word(symbol.length, 1);

	if (unlikely((first | second) != 0 || symbol.length > available ||
				 symbol.length != match_length(best)))
		return (uint8) text[0];
	return best;
}

static Match
longest_match(const FlakeMatcher *matcher, const char *text, Size available)
{
	Search search = begin_search(matcher, text, available);

	probe(matcher, &search, 2);
	probe(matcher, &search, 1);
	probe(matcher, &search, 0);
	return end_search(matcher, (Match) search.best, text, available);
}

FlakeMatcher *
flake_matcher_create(FlakeArena *arena)
{
	FlakeMatcher *matcher = flake_arena_alloc(arena, sizeof(FlakeMatcher));

	matcher->arena = arena;
	matcher->parse = (FlakeParse){0};
	matcher->code_capacity = matcher->offset_capacity = 0;
	return matcher;
}

/* Returns the array, or a new one if it is smaller than "size". */
static void *
with_room(FlakeMatcher *matcher, void *array, Size *capacity, Size size)
{
	if (size <= *capacity)
		return array;
	*capacity = Max(size, 2 * *capacity);
	return flake_arena_alloc(matcher->arena, *capacity);
}

/* The search for a symbol hits at its length, and at each length that low bits cleared give. */
static inline uint32
next_key_length(uint32 length)
{
	return ((length - 1) & (length - 2)) + 1;
}

static uint64
hash_prefix(FlakeString symbol, uint32 length)
{
	uint64 first = flake_load64(symbol.data);

	if (length < FIRST_LENGTH)
		return hash_key(0, first, length);
	return hash_key(seed_of(first), flake_load64(symbol.data + 8), length - 8);
}

static void
list_keys(FlakeMatcher *matcher)
{
	uint16 keys = 0;

	memset(matcher->first_key, 0, sizeof(matcher->first_key));
	for (uint32 code = 256; code < matcher->symbols.count; code++)
	{
		FlakeString symbol = flake_symbol(&matcher->symbols, code);

		for (uint32 length = symbol.length; length > 1; length = next_key_length(length))
		{
			uint64 hash = hash_prefix(symbol, length);
			uint16 *link = &matcher->first_key[bucket_of(hash)];

			while (*link != 0 && matcher->key_slots[*link] != undisplaced_slot(hash))
				link = &matcher->next_key[*link];
			if (*link != 0)
				break;
			*link = ++keys;
			matcher->next_key[keys] = 0;
			matcher->key_slots[keys] = (uint16) undisplaced_slot(hash);
		}
	}
}

/* If no displacement frees a key's slot, the key is left out, which costs a little compression. */
static void
displace_buckets(FlakeMatcher *matcher)
{
	bool taken[SLOTS] = {0};

	for (int bucket = 0; bucket < BUCKETS; bucket++)
	{
		uint8 displacement = 0;
		uint16 key = matcher->first_key[bucket];

		while (key != 0 && displacement < PG_UINT8_MAX)
		{
			bool collides = taken[matcher->key_slots[key] ^ displacement];

			key = collides ? matcher->first_key[bucket] : matcher->next_key[key];
			displacement += collides;
		}
		matcher->displacements[bucket] = displacement;
		for (key = matcher->first_key[bucket]; key != 0; key = matcher->next_key[key])
			taken[matcher->key_slots[key] ^ displacement] = true;
	}
}

/* All shorter symbols have been added, so the matches within its prefixes are final. */
static void
add_symbol(FlakeMatcher *matcher, uint32 code)
{
	FlakeString symbol = flake_symbol(&matcher->symbols, code);

	for (uint32 length = symbol.length; length > 1; length = next_key_length(length))
	{
		uint64 hash = hash_prefix(symbol, length);
		uint32 *slot = &matcher->slots[slot_of(matcher, hash)];

		if (*slot != 0)
			return;
		*slot = fingerprint(hash) |
				(length == symbol.length ? (length - 1) << FLAKE_SYMBOL_CODE_BITS | code
										 : longest_match(matcher, symbol.data, length));
	}
}

void
flake_matcher_load(FlakeMatcher *matcher, const FlakeSymbols *symbols)
{
	matcher->symbols = *symbols;
	list_keys(matcher);
	displace_buckets(matcher);
	memset(matcher->slots, 0, sizeof(matcher->slots));
	for (uint32 code = 256; code < symbols->count; code++)
		add_symbol(matcher, code);
}

/* Cuts one symbol off each string, and returns how many strings have more. */
static FLAKE_INLINE Size
advance_strings(const FlakeMatcher *matcher, const char *bytes, Progress *active, Size count,
				uint16 *codes, uint32 *code_ends)
{
	Search searches[STRINGS_IN_TURN];
	Size kept = 0;

	for (Size index = 0; index < count; index++)
		searches[index] =
			begin_search(matcher, bytes + active[index].at, active[index].end - active[index].at);
	for (Size index = 0; index < count; index++)
		probe(matcher, &searches[index], 2);
	for (Size index = 0; index < count; index++)
		probe(matcher, &searches[index], 1);
	for (Size index = 0; index < count; index++)
		probe(matcher, &searches[index], 0);
	for (Size index = 0; index < count; index++)
	{
		Progress progress = active[index];
		Match match = end_search(matcher, (Match) searches[index].best, bytes + progress.at,
								 progress.end - progress.at);

		codes[progress.code_at++] = (uint16) match_code(match);
		code_ends[progress.string] = progress.code_at;
		progress.at += match_length(match);
		active[kept] = progress;
		kept += progress.at < progress.end;
	}
	return kept;
}

/* Puts the codes of each string where its bytes start, and sets "code_ends". */
static FLAKE_INLINE bool
parse_in_turn_loop(const FlakeMatcher *matcher, FlakeTexts texts, uint16 *codes, uint32 *code_ends)
{
	Progress active[STRINGS_IN_TURN];
	Size count = 0;

	for (uint32 string = 0; string < texts.count; string++)
	{
		code_ends[string] = texts.offsets[string] - texts.offsets[0];
		active[count] =
			(Progress){texts.offsets[string], texts.offsets[string + 1], code_ends[string], string};
		count += active[count].at < active[count].end;
	}
	while (count > 0)
		count = advance_strings(matcher, texts.bytes, active, count, codes, code_ends);
	return true;
}

FLAKE_DISPATCH(bool, parse_in_turn,
			   (const FlakeMatcher *matcher, FlakeTexts texts, uint16 *codes, uint32 *code_ends),
			   (matcher, texts, codes, code_ends),
			   parse_in_turn_loop(matcher, texts, codes, code_ends))

FlakeParse
flake_matcher_parse(FlakeMatcher *matcher, FlakeTexts texts)
{
	FlakeParse *parse = &matcher->parse;
	uint32 done = 0;

	parse->codes = with_room(matcher, parse->codes, &matcher->code_capacity,
							 (flake_texts_bytes(texts).length + (Size) 1) * sizeof(uint16));
	parse->offsets = with_room(matcher, parse->offsets, &matcher->offset_capacity,
							   (texts.count + 1) * sizeof(uint32));
	parse->offsets[0] = 0;
	for (uint32 first = 0; first < texts.count; first += STRINGS_IN_TURN)
	{
		FlakeTexts group = {texts.bytes, texts.offsets + first,
							Min(texts.count - first, STRINGS_IN_TURN)};
		uint16 *spread = parse->codes + done;
		uint32 code_ends[STRINGS_IN_TURN];

		CHECK_FOR_INTERRUPTS();
		parse_in_turn(matcher, group, spread, code_ends);
		for (uint32 string = 0; string < group.count; string++)
		{
			uint32 start = group.offsets[string] - group.offsets[0];

			memmove(parse->codes + done, spread + start,
					(code_ends[string] - start) * sizeof(uint16));
			done += code_ends[string] - start;
			parse->offsets[first + string + 1] = done;
		}
	}
	return *parse;
}
