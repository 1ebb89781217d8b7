/*
 * The hash table of groups: maps the keys of a batch's rows to the rows of their groups.
 *
 * It is built for anything from a handful of groups to more than fit in memory. Rows never move,
 * and a slot is one word, a row's address under 16 bits of its hash, so most probes that miss touch
 * no row.
 */
#ifndef FLAKE_GROUP_TABLE_H
#define FLAKE_GROUP_TABLE_H

#include "src/scan/aggregate/accumulator.h"
#include "src/scan/aggregate/ascent.h"
#include "src/scan/expr/hash.h"

typedef struct FlakeGroupKey
{
	FlakeType type;
	Oid collation;

	/* InvalidOid for a value that is only carried along from a group's first row. These come last.
	 */
	Oid equals_operator;
} FlakeGroupKey;

/* A row starts with this many bits of its hash. Flag bits follow: gone, and each key being NULL. */
#define FLAKE_GROUP_HASH_BITS 48

static inline uint64
flake_group_hash(const char *group)
{
	return *(const uint64 *) group & ((UINT64CONST(1) << FLAKE_GROUP_HASH_BITS) - 1);
}

static inline bool
flake_group_flag(const char *group, int flag)
{
	return (group[(FLAKE_GROUP_HASH_BITS + flag) / 8] >> (flag % 8)) & 1;
}

static inline void
flake_group_set_flag(FlakeGroup group, int flag)
{
	((uint8 *) group)[(FLAKE_GROUP_HASH_BITS + flag) / 8] |= 1 << (flag % 8);
}

#define FLAKE_GROUP_IS_GONE 0 /* handed to another process or a file, and to be skipped */
#define FLAKE_GROUP_KEY_IS_NULL 1

/* Probes look this many hashes ahead. */
#define FLAKE_HASHES_AHEAD 16

static inline uint64 *
flake_group_hashes_alloc(FlakeArena *arena, int count)
{
	uint64 *hashes = flake_arena_array(arena, uint64, count + FLAKE_HASHES_AHEAD);

	memset(hashes + count, 0, sizeof(uint64) * FLAKE_HASHES_AHEAD);
	return hashes;
}

typedef struct FlakeGroupTable FlakeGroupTable;

/* A place in the order in which groups were made. Zeros are the start. */
typedef struct FlakeGroupCursor
{
	int chunk;
	Size row;
} FlakeGroupCursor;

/* For rows that are "clustered", with equal keys next to each other, nothing is hashed. */
extern FlakeGroupTable *flake_group_table_create(const FlakeGroupKey *keys, int key_count,
												 Size state_bytes, bool clustered);

/* Where the states start in a row. */
extern int flake_group_states_offset(const FlakeGroupTable *table);

/* Forgets all groups. "memory_limit" only keeps the steps by which it grows in proportion. */
extern void flake_group_table_reset(FlakeGroupTable *table, Size memory_limit);

/* The same, but keeps the memory for about as many groups again. */
extern void flake_group_table_clear(FlakeGroupTable *table);

/* The hashes that the groups of these rows would have. */
extern uint64 *flake_group_table_hash(FlakeGroupTable *table, const FlakeVector *keys, int count,
									  FlakeArena *arena);

/* Finds each row's group, or NULL. Returns the rows' hashes, which may be given. */
extern const uint64 *flake_group_table_look_up(FlakeGroupTable *table, const FlakeVector *keys,
											   const uint64 *hashes, int count, FlakeGroup *groups,
											   FlakeArena *arena);

/* How many of the first clustered rows belong to the group that was made last. */
extern int flake_group_table_continuing(FlakeGroupTable *table, const FlakeVector *keys, int count,
										FlakeArena *arena);

/* Finds or makes each row's group. Returns the new ones, whose states are zeros, possibly in
 * "groups" itself. "hashes" may be NULL. */
extern FlakeRows flake_group_table_find(FlakeGroupTable *table, const FlakeVector *keys,
										const uint64 *hashes, int count, FlakeGroup *groups,
										FlakeArena *arena);

/* Starts loading the states of groups that were found without the table. */
extern void flake_group_table_prefetch(const FlakeGroupTable *table, const FlakeGroup *groups,
									   int count);

/* Is its first key an integer, so that it can notice an ascent? */
extern bool flake_group_table_may_ascend(const FlakeGroupTable *table);

/* NULL unless each group so far was made with a greater first key than the one before. */
extern const FlakeAscent *flake_group_table_ascent(const FlakeGroupTable *table);

extern uint64 flake_group_table_count(const FlakeGroupTable *table);

/* The memory that it would hold after growing once more. */
extern Size flake_group_table_memory(const FlakeGroupTable *table);

/* Fills "groups" with up to "most" that are not gone. Returns 0 at the end. */
extern int flake_group_table_next(const FlakeGroupTable *table, FlakeGroupCursor *cursor,
								  FlakeGroup *groups, int most);

/* For a table that has an ascent: moves on past the groups whose first key is below this. */
extern void flake_group_table_seek(const FlakeGroupTable *table, FlakeGroupCursor *cursor,
								   int64 key, FlakeArena *arena);

/* One key of these groups, as it was in each one's first row. */
extern FlakeVector flake_group_table_key(const FlakeGroupTable *table, int index, FlakeRows rows);

#endif
