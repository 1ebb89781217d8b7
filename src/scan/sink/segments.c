/*
 * Each fence starts a segment. The rows up to the next one are cut into equal segments for as many
 * processes as they fill partitions.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/sink/segments.h"

typedef struct Dividing
{
	FlakeSegments segments;
	uint64 *loads;
	int owners;
} Dividing;

static int
compare_marks(const void *left, const void *right)
{
	const FlakeKeyMark *one = left;
	const FlakeKeyMark *other = right;

	if (one->key != other->key)
		return one->key < other->key ? -1 : 1;
	if (one->rows != other->rows)
		return one->rows < other->rows ? -1 : 1;
	return (int) (one->process - other->process);
}

/* It goes to the process with the least to do, and if possible to the one that has its rows. */
static void
add_segment(Dividing *dividing, int64 first_key, int holder, uint64 rows)
{
	int owner = holder < dividing->owners ? holder : 0;

	for (int process = 0; process < dividing->owners; process++)
	{
		if (dividing->loads[process] < dividing->loads[owner])
			owner = process;
	}
	dividing->loads[owner] += rows;
	dividing->segments.items[dividing->segments.count++] = (FlakeSegment){first_key, owner};
}

static void
divide_gap(Dividing *dividing, int64 first_key, const FlakeKeyMark *marks, int64 count)
{
	uint64 rows = 0;
	uint64 before = 0;
	uint64 pieces;
	uint64 piece = 1;

	for (int64 index = 0; index < count; index++)
		rows += marks[index].rows;
	pieces = Max(
		Min((rows + flake_partition_rows - 1) / flake_partition_rows, (uint64) dividing->owners),
		1);
	add_segment(dividing, first_key, count > 0 ? (int) marks->process : 0, rows / pieces);
	for (int64 index = 0; index < count; before += marks[index++].rows)
	{
		if (before < rows / pieces * piece || piece == pieces)
			continue;
		add_segment(dividing, marks[index].key, (int) marks[index].process, rows / pieces);
		piece++;
	}
}

FlakeSegments
flake_segments_plan(FlakeKeyMark *marks, int64 count, int owners)
{
	Dividing dividing = {.segments.items = MemoryContextAllocHuge(
							 CurrentMemoryContext, sizeof(FlakeSegment) * (count + 1)),
						 .loads = palloc0(sizeof(uint64) * owners),
						 .owners = owners};
	int64 first_key = PG_INT64_MIN;
	int64 first = 0;

	qsort(marks, count, sizeof(FlakeKeyMark), compare_marks);
	for (int64 index = 0; index < count; index++)
	{
		if (marks[index].rows > 0)
			continue;
		divide_gap(&dividing, first_key, marks + first, index - first);
		first_key = marks[index].key;
		first = index + 1;
	}
	divide_gap(&dividing, first_key, marks + first, count - first);
	return dividing.segments;
}

FlakeSegment *
flake_segment_of(FlakeSegments segments, int64 key, FlakeSegment *guess)
{
	FlakeSegment *first = segments.items;
	FlakeSegment *last = segments.items + segments.count - 1;

	if (guess->first_key <= key && (guess == last || key < guess[1].first_key))
		return guess;
	while (first < last)
	{
		FlakeSegment *middle = last - (last - first) / 2;

		if (middle->first_key <= key)
			first = middle;
		else
			last = middle - 1;
	}
	return first;
}
