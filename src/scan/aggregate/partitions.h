/*
 * Rows and partial groups that wait to be grouped, split by their hash into partitions that are
 * grouped one at a time. They are in memory as far as that goes, and then in files.
 */
#ifndef FLAKE_PARTITIONS_H
#define FLAKE_PARTITIONS_H

#include "src/scan/aggregate/groups.h"

typedef struct FlakePartitions FlakePartitions;

/* Rows sorted by a small number, in their order: part i has those from starts[i] to starts[i + 1].
 */
typedef struct FlakeSplit
{
	const FlakePosition *positions;
	const int *starts;
} FlakeSplit;

extern FlakeSplit flake_split_rows(const uint16 *parts, int part_count, int count,
								   FlakeArena *arena);

/* In the current memory context. It costs next to nothing while it is empty. */
extern FlakePartitions *flake_partitions_create(FlakeAccount *account, const FlakeLayout *layouts);

/* Starts a new round of partitions, which hold up to "memory_limit". They split the one taken last.
 */
extern void flake_partitions_open(FlakePartitions *partitions, double expected_rows,
								  Size memory_limit);
extern bool flake_partitions_are_open(const FlakePartitions *partitions);

/* Adds the rows at "positions" of a parcel. "hashes" has one for each of the parcel's rows. */
extern void flake_partitions_add(FlakePartitions *partitions, FlakeParcel parcel,
								 const uint64 *hashes, const FlakePosition *positions, int count);

/* What is known of a partition before it is read. */
typedef struct FlakePartitionSize
{
	uint64 rows;
	double bytes;  /* about what they take as vectors */
	bool resisted; /* it got nearly all rows of the one that was split, so splitting is futile */
} FlakePartitionSize;

/* Ends the open round, and starts reading the partition that was made last. False if none is left.
 */
extern bool flake_partitions_take(FlakePartitions *partitions, FlakePartitionSize *size);

/* Its partial groups and then its rows, each in the order in which they came. Frees it at its end.
 */
extern bool flake_partitions_read(FlakePartitions *partitions, FlakeParcel *parcel);

extern Size flake_partitions_memory(const FlakePartitions *partitions);

/* Deletes the files. */
extern void flake_partitions_end(FlakePartitions *partitions);

#endif
