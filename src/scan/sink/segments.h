/*
 * Dividing leftovers into ranges of keys, each for one process. All processes get the same result.
 */
#ifndef FLAKE_SEGMENTS_H
#define FLAKE_SEGMENTS_H

/* What a process knows: "rows" that have about this key, or a fence there if those are 0. */
typedef struct FlakeKeyMark
{
	int64 key;
	uint64 rows;
	int64 process;
} FlakeKeyMark;

typedef struct FlakeSegment
{
	int64 first_key;
	int owner;
	uint64 rows; /* for the owner to count */
} FlakeSegment;

typedef struct FlakeSegments
{
	FlakeSegment *items; /* ascending, from the least of all keys */
	int64 count;
} FlakeSegments;

/* Sorts the marks. Only the first "owners" processes get segments. */
extern FlakeSegments flake_segments_plan(FlakeKeyMark *marks, int64 count, int owners);

/* "guess" is tried first. */
extern FlakeSegment *flake_segment_of(FlakeSegments segments, int64 key, FlakeSegment *guess);

#endif
