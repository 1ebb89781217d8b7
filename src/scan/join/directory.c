/*
 * A map from words to row numbers. Searches go in passes whose loads do not depend on each other,
 * so that many cache misses are waited for at once.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/base/settings.h"
#include "src/scan/expr/equality.h"
#include "src/scan/join/directory.h"
#include "src/scan/kernel/kernel.h"

/* The most possible words for each row, and in any case, at which a layout is used. */
#define ARRAY_SPREAD 4
#define ARRAY_SPAN 1024
#define BITMAP_SPREAD 128
#define BITMAP_SPAN 16384

/* A group is the slots whose tags make one word. They fill in order, and on average by half. */
#define GROUP_SLOTS 8
#define GROUP_LOAD 4
#define EACH_BYTE UINT64CONST(0x0101010101010101)
#define TAG_USED 0x80

#define PREFETCH_DISTANCE 32

typedef struct FlakeRankedBits
{
	uint32 bits;
	uint32 before; /* the bits that are set in all earlier ones */
} FlakeRankedBits;

typedef struct __attribute__((packed)) FlakeDirectoryEntry
{
	uint64 word;
	uint32 row;
} FlakeDirectoryEntry;

static FlakeDirectoryLayout
layout_for(uint64 span, uint32 count)
{
	if (span <= Max((uint64) count * ARRAY_SPREAD, ARRAY_SPAN))
		return FLAKE_DIRECTORY_ARRAY;
	if (span <= Max((uint64) count * BITMAP_SPREAD, BITMAP_SPAN))
		return FLAKE_DIRECTORY_BITMAP;
	return FLAKE_DIRECTORY_HASH;
}

static Size
bitmap_length(uint64 span)
{
	return span / 32 + 1;
}

static Size
group_count(uint32 count)
{
	return count / GROUP_LOAD + 1;
}

Size
flake_directory_memory(uint64 span, uint32 count)
{
	switch (layout_for(span, count))
	{
		case FLAKE_DIRECTORY_ARRAY:
			return sizeof(uint32) * span;
		case FLAKE_DIRECTORY_BITMAP:
			return sizeof(FlakeRankedBits) * bitmap_length(span) + sizeof(uint32) * count;
		default:
			return (sizeof(uint64) + sizeof(FlakeDirectoryEntry) * GROUP_SLOTS) *
				   group_count(count);
	}
}

static void *
allocate(Size bytes)
{
	void *block;

	return flake_alloc_large(CurrentMemoryContext, bytes, &block);
}

static void *
allocate_filled(Size bytes, int filler)
{
	return memset(allocate(bytes), filler, bytes);
}

static void
allocate_rows(FlakeDirectory *directory, Size places)
{
	directory->rows = allocate_filled(sizeof(uint32) * places, (uint8) FLAKE_NO_ROW);
	directory->row_places = places;
}

FlakeDirectory
flake_directory_create(uint64 span, uint32 count)
{
	FlakeDirectory directory = {.layout = layout_for(span, count), .span = span};

	if (directory.layout == FLAKE_DIRECTORY_ARRAY)
		allocate_rows(&directory, span + 1);
	else if (directory.layout == FLAKE_DIRECTORY_BITMAP)
		directory.bits = allocate_filled(sizeof(FlakeRankedBits) * bitmap_length(span), 0);
	else
	{
		directory.groups = group_count(count);
		directory.tags = allocate_filled(sizeof(uint64) * directory.groups, 0);
		directory.entries = allocate(sizeof(FlakeDirectoryEntry) * GROUP_SLOTS * directory.groups);
	}
	return directory;
}

/* Arrays and bitmaps */

void
flake_directory_announce(FlakeDirectory *directory, const uint64 *words, int count)
{
	FlakeRankedBits *bits = directory->bits;
	uint64 span = directory->span;

	for (int row = 0; row < count; row++)
		bits[words[row] / 32].bits |= (uint32) (words[row] != span) << (words[row] % 32);
}

static FLAKE_INLINE uint32
rank_all(FlakeRankedBits *bits, Size length)
{
	uint32 before = 0;

	for (Size index = 0; index < length; index++)
	{
		bits[index].before = before;
		before += __builtin_popcount(bits[index].bits);
	}
	return before;
}

FLAKE_DISPATCH(uint32, rank_bits, (FlakeRankedBits * bits, Size length), (bits, length),
			   rank_all(bits, length))

void
flake_directory_rank(FlakeDirectory *directory)
{
	allocate_rows(directory, rank_bits(directory->bits, bitmap_length(directory->span)));
}

static FLAKE_INLINE uint32
rank_of(const FlakeRankedBits *bits, uint64 word)
{
	FlakeRankedBits near = bits[word / 32];

	return near.before + __builtin_popcount(near.bits & (((uint32) 1 << (word % 32)) - 1));
}

static FLAKE_INLINE int
add_by_place(const FlakeDirectory directory, const uint64 *words, uint32 first, int count,
			 uint32 *restrict heads)
{
	for (int row = 0; row < count; row++)
	{
		uint32 *place;

		heads[row] = first + row;
		if (unlikely(words[row] == directory.span))
			continue;
		place = &directory.rows[directory.bits ? rank_of(directory.bits, words[row]) : words[row]];
		*place = heads[row] = Min(*place, first + row);
	}
	return count;
}

static FLAKE_INLINE int
find_in_array(const uint32 *rows, const uint64 *words, int count, FlakePosition *restrict positions,
			  uint32 *restrict heads)
{
	bool present[FLAKE_BATCH_ROWS];
	int found;

#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		heads[row] = rows[words[row]];
	for (int row = 0; row < count; row++)
		present[row] = heads[row] != FLAKE_NO_ROW;
	found = flake_select_flags(present, true, count, positions);
	for (int hit = 0; found < count && hit < found; hit++)
		heads[hit] = heads[positions[hit]];
	return found;
}

static FLAKE_INLINE int
find_in_bitmap(const FlakeDirectory directory, const uint64 *words, int count,
			   FlakePosition *restrict positions, uint32 *restrict heads)
{
	bool present[FLAKE_BATCH_ROWS];
	int found;

#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		present[row] = directory.bits[words[row] / 32].bits >> (words[row] % 32) & 1;
	found = flake_select_flags(present, true, count, positions);
	for (int hit = 0; hit < found; hit++)
		heads[hit] = rank_of(directory.bits, words[positions[hit]]);
	for (int hit = 0; hit < found; hit++)
		heads[hit] = directory.rows[heads[hit]];
	return found;
}

/* Hash tables */

static FLAKE_INLINE uint64
group_of(const FlakeDirectory *directory, uint64 hash)
{
	return (hash >> 32) * directory->groups >> 32;
}

static FLAKE_INLINE uint64
tag_of(uint64 hash)
{
	return (uint8) (hash >> 24) | TAG_USED;
}

/* The top bit of each byte that has the tag. Bytes after the first such may be wrongly among them.
 */
static FLAKE_INLINE uint64
matching_tags(uint64 tags, uint64 hash)
{
	uint64 differences = tags ^ (tag_of(hash) * EACH_BYTE);

	return (differences - EACH_BYTE) & ~differences & (TAG_USED * EACH_BYTE);
}

static FLAKE_INLINE bool
is_full(uint64 tags)
{
	return (int64) tags < 0;
}

static FLAKE_INLINE FlakeDirectoryEntry *
first_entry(const FlakeDirectory *directory, uint64 group, uint64 matches)
{
	return &directory->entries[group * GROUP_SLOTS + __builtin_ctzll(matches) / BITS_PER_BYTE];
}

/* The word's row, or FLAKE_NO_ROW. Then "group" is where it belongs. */
static FLAKE_INLINE uint32
search(const FlakeDirectory *directory, uint64 word, uint64 hash, uint64 *group)
{
	for (*group = group_of(directory, hash);;
		 *group = *group + 1 < directory->groups ? *group + 1 : 0)
	{
		uint64 tags = directory->tags[*group];

		for (uint64 matches = matching_tags(tags, hash); matches != 0; matches &= matches - 1)
		{
			const FlakeDirectoryEntry *entry = first_entry(directory, *group, matches);

			if (entry->word == word)
				return entry->row;
		}
		if (!is_full(tags))
			return FLAKE_NO_ROW;
	}
}

static FLAKE_INLINE void
hash_words(const FlakeDirectory *directory, const uint64 *words, int count, uint64 *restrict hashes)
{
	uint64 mask = flake_hash_mask;

	for (int row = 0; row < count; row++)
		hashes[row] = flake_hash_word(words[row], 0) & mask;
}

static FLAKE_INLINE int
add_by_hash(const FlakeDirectory directory, const uint64 *words, uint32 first, int count,
			uint32 *restrict heads)
{
	uint64 hashes[FLAKE_BATCH_ROWS];

	hash_words(&directory, words, count, hashes);
	for (int row = 0; row < count; row++)
	{
		uint64 ahead = group_of(&directory, hashes[Min(row + PREFETCH_DISTANCE, count - 1)]);
		uint64 group;
		uint64 unused;

		__builtin_prefetch(&directory.tags[ahead], 1);
		__builtin_prefetch(&directory.entries[ahead * GROUP_SLOTS], 1);
		__builtin_prefetch(&directory.entries[ahead * GROUP_SLOTS + GROUP_LOAD], 1);
		heads[row] = first + row;
		if (unlikely(words[row] == directory.span))
			continue;
		heads[row] = Min(search(&directory, words[row], hashes[row], &group), first + row);
		if (heads[row] != first + row)
			continue;
		unused = ~directory.tags[group] & (TAG_USED * EACH_BYTE);
		*first_entry(&directory, group, unused) = (FlakeDirectoryEntry){words[row], first + row};
		directory.tags[group] |= tag_of(hashes[row]) << (__builtin_ctzll(unused) - 7);
	}
	return count;
}

static FLAKE_INLINE int
find_by_hash(const FlakeDirectory directory, const uint64 *words, int count,
			 FlakePosition *restrict positions, uint32 *restrict heads)
{
	const FlakeDirectoryEntry *likeliest[FLAKE_BATCH_ROWS];
	uint64 hashes[FLAKE_BATCH_ROWS];
	bool is_candidate[FLAKE_BATCH_ROWS];
	int candidates;
	int found = 0;

	/* A full group counts as a match in its last slot, since the word may have gone further. */
	hash_words(&directory, words, count, hashes);
	for (int row = 0; row < count; row++)
	{
		const uint64 last = UINT64CONST(1) << 63;
		uint64 ahead = group_of(&directory, hashes[Min(row + PREFETCH_DISTANCE, count - 1)]);
		uint64 group = group_of(&directory, hashes[row]);
		uint64 tags = directory.tags[group];
		uint64 matches = matching_tags(tags, hashes[row]) | (tags & last);

		__builtin_prefetch(&directory.tags[ahead]);
		likeliest[row] = first_entry(&directory, group, matches | last);
		is_candidate[row] = matches != 0;
	}
	candidates = flake_select_flags(is_candidate, true, count, positions);
	for (int candidate = 0; candidate < candidates; candidate++)
	{
		int row = positions[candidate];
		const FlakeDirectoryEntry *entry = likeliest[row];
		const FlakeDirectoryEntry *ahead =
			likeliest[positions[Min(candidate + PREFETCH_DISTANCE, candidates - 1)]];
		uint64 group;
		uint32 head;

		/* An entry may lie in two cache lines. */
		__builtin_prefetch(ahead);
		__builtin_prefetch((const char *) (ahead + 1) - 1);
		head = entry->word == words[row] ? entry->row
										 : search(&directory, words[row], hashes[row], &group);
		positions[found] = (FlakePosition) row;
		heads[found] = head;
		found += head != FLAKE_NO_ROW;
	}
	return found;
}

FLAKE_DISPATCH(int, add_words,
			   (const FlakeDirectory *directory, const uint64 *words, uint32 first, int count,
				uint32 *heads),
			   (directory, words, first, count, heads),
			   (directory->layout == FLAKE_DIRECTORY_HASH
					? add_by_hash(*directory, words, first, count, heads)
					: add_by_place(*directory, words, first, count, heads)))

void
flake_directory_add(FlakeDirectory *directory, const uint64 *words, uint32 first, int count,
					uint32 *heads)
{
	add_words(directory, words, first, count, heads);
}

void
flake_directory_renumber(FlakeDirectory *directory, const uint32 *numbers)
{
	for (Size place = 0; place < directory->row_places; place++)
		if (directory->rows[place] != FLAKE_NO_ROW)
			directory->rows[place] = numbers[directory->rows[place]];
	for (uint64 group = 0; group < directory->groups; group++)
	{
		FlakeDirectoryEntry *entry = &directory->entries[group * GROUP_SLOTS];

		for (uint64 tags = directory->tags[group]; tags != 0; tags >>= BITS_PER_BYTE, entry++)
			entry->row = numbers[entry->row];
	}
}

static FLAKE_INLINE int
find_in_layout(const FlakeDirectory *directory, const uint64 *words, int count,
			   FlakePosition *positions, uint32 *heads)
{
	if (directory->layout == FLAKE_DIRECTORY_ARRAY)
		return find_in_array(directory->rows, words, count, positions, heads);
	if (directory->layout == FLAKE_DIRECTORY_BITMAP)
		return find_in_bitmap(*directory, words, count, positions, heads);
	return find_by_hash(*directory, words, count, positions, heads);
}

FLAKE_DISPATCH(int, find_words,
			   (const FlakeDirectory *directory, const uint64 *words, int count,
				FlakePosition *positions, uint32 *heads),
			   (directory, words, count, positions, heads),
			   find_in_layout(directory, words, count, positions, heads))

int
flake_directory_find(const FlakeDirectory *directory, const uint64 *words, int count,
					 FlakePosition *positions, uint32 *heads)
{
	return find_words(directory, words, count, positions, heads);
}
