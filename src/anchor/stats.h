/*
 * The counters of flake.anchor_stats. They are the whole server's, and start anew with it.
 */
#ifndef FLAKE_ANCHOR_STATS_H
#define FLAKE_ANCHOR_STATS_H

typedef enum FlakeAnchorCounter
{
	FLAKE_ACQUISITIONS,
	FLAKE_TRANSFERS,
	FLAKE_TRANSFER_MICROSECONDS,
	FLAKE_CLAIMS,
	FLAKE_GUARD_REJECTIONS,
	FLAKE_ANCHOR_COUNTERS
} FlakeAnchorCounter;

extern void flake_anchor_count(FlakeAnchorCounter counter, uint64 amount);

#endif
