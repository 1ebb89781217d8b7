/*
 * Rows and partial groups that wait to be grouped. Their hash gives the process that owns them, and
 * there a partition. Partitions are grouped one at a time, and can be split again in a new round.
 */
#ifndef FLAKE_PARTITIONS_H
#define FLAKE_PARTITIONS_H

#include "src/scan/aggregate/groups.h"

typedef struct FlakePartitions FlakePartitions;

/* In FlakeCounters.own. */
typedef enum FlakePartitionsCounter
{
	FLAKE_ROWS_PARTITIONED,
	FLAKE_ROWS_SENT
} FlakePartitionsCounter;

/* What is known of a partition before it is read. */
typedef struct FlakePartitionSize
{
	uint64 rows;
	uint64 bytes;
	bool resisted; /* it got nearly all the rows of one that was split, so splitting is futile */
} FlakePartitionSize;

/* In the current memory context. All processes must create a stage's in the same order. */
extern FlakePartitions *flake_partitions_create(FlakeStage *stage, const FlakeLayout *layouts);

/* What comes beyond this goes to files. */
extern void flake_partitions_set_limit(FlakePartitions *partitions, Size bytes);
extern Size flake_partitions_memory(const FlakePartitions *partitions);

/* The parcel has hashes. */
extern void flake_partitions_add(FlakePartitions *partitions, FlakeParcel parcel);

/* Does this process own any of what was added or filed in this round? */
extern bool flake_partitions_have_rows(const FlakePartitions *partitions);

/* After the last rows for other processes. */
extern void flake_partitions_finish_sending(FlakePartitions *partitions);

/* A parcel from another process, made in its arena. False as for flake_channel_receive(). */
extern bool flake_partitions_receive(FlakePartitions *partitions, bool wait, FlakeParcel *parcel);

/* Puts all that has come into the partitions instead. */
extern void flake_partitions_file_received(FlakePartitions *partitions, bool wait);

/* Ends the round, and starts reading the partition that was made last. False if none is left. */
extern bool flake_partitions_take(FlakePartitions *partitions, FlakePartitionSize *size);

/* Its partial groups and then its rows, each in the order in which their process added them. */
extern bool flake_partitions_read(FlakePartitions *partitions, FlakeParcel *parcel);

/* Deletes the files. */
extern void flake_partitions_end(FlakePartitions *partitions);

#endif
