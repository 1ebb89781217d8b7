/*
 * The ranges of keys that came in ascending order.
 */
#include "postgres.h"

#include "src/base/array.h"
#include "src/base/cpu.h"
#include "src/scan/aggregate/ascent.h"
#include "src/scan/parallel/channel.h"

/* Beyond this many, the last range is widened, which only makes more groups seem to be shared. */
#define MOST_RANGES ((int64) 1024 * 1024)

static FLAKE_INLINE bool
falls_loop(const int64 *keys, int count)
{
	int64 falls = 0;

	for (int row = 1; row < count; row++)
		falls |= keys[row] < keys[row - 1];
	return falls != 0;
}

FLAKE_DISPATCH(bool, keys_fall, (const int64 *keys, int count), (keys, count),
			   falls_loop(keys, count))

bool
flake_ascent_admits(const FlakeAscent *ascent, const FlakeVector *key, int count)
{
	return key->nulls == NULL && count > 0 &&
		   (ascent->count == 0 || key->ints[0] >= ascent->ranges[ascent->count - 1].high) &&
		   !keys_fall(key->ints, count);
}

void
flake_ascent_extend(FlakeAscent *ascent, FlakeBounds range, MemoryContext context)
{
	if (ascent->count < MOST_RANGES)
	{
		ascent->ranges = flake_array_grow(context, ascent->ranges, ascent->count, &ascent->capacity,
										  sizeof(FlakeBounds));
		ascent->ranges[ascent->count++].low = range.low;
	}
	ascent->ranges[ascent->count - 1].high = range.high;
}

static int
compare_ranges(const void *left, const void *right)
{
	int64 first = ((const FlakeBounds *) left)->low;
	int64 second = ((const FlakeBounds *) right)->low;

	return (first > second) - (first < second);
}

/* A message of one byte says that the keys did not ascend. */
bool
flake_ascent_exchange(FlakeStage *stage, const FlakeAscent *own, FlakeAscent *others)
{
	FlakeArena arena = {.context = CurrentMemoryContext};
	FlakeString message = {flake_empty_string.data, own == NULL};
	const FlakeString *messages;
	Size bytes = 0;
	bool all_ascend = true;

	if (own != NULL && own->count > 0)
		message = (FlakeString){(const char *) own->ranges, sizeof(FlakeBounds) * own->count};
	messages = flake_all_gather(stage, message, &arena);
	for (int process = 0; process < flake_processes(stage); process++)
	{
		all_ascend &= messages[process].length != 1;
		bytes += messages[process].length;
	}
	*others = (FlakeAscent){.ranges = MemoryContextAllocHuge(arena.context, bytes)};
	for (int process = 0; all_ascend && process < flake_processes(stage); process++)
	{
		if (process == flake_own_process(stage))
			continue;
		memcpy(others->ranges + others->count, messages[process].data, messages[process].length);
		others->count += (int64) (messages[process].length / sizeof(FlakeBounds));
	}
	flake_arena_free(&arena);
	qsort(others->ranges, others->count, sizeof(FlakeBounds), compare_ranges);
	return all_ascend;
}
