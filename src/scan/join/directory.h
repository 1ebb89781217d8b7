/*
 * A map from 64-bit words to row numbers. It is filled once and then searched a batch at a time,
 * often for words that it does not have, so each layout answers those from a small part of itself.
 */
#ifndef FLAKE_JOIN_DIRECTORY_H
#define FLAKE_JOIN_DIRECTORY_H

#include "src/scan/memory/row_store.h"

typedef enum FlakeDirectoryLayout
{
	FLAKE_DIRECTORY_ARRAY,	/* a row number for each possible word */
	FLAKE_DIRECTORY_BITMAP, /* a bit for each, and a row number for each bit that is set */
	FLAKE_DIRECTORY_HASH	/* open addressing, with a byte of each hash kept apart */
} FlakeDirectoryLayout;

typedef struct FlakeDirectory
{
	FlakeDirectoryLayout layout;

	/* All words are below this. It stands for a row that is to be neither added nor found. */
	uint64 span;

	uint32 *rows;
	Size row_places;
	struct FlakeRankedBits *bits;

	uint64 groups;
	uint64 *tags;
	struct FlakeDirectoryEntry *entries;
} FlakeDirectory;

/* What it takes for up to "count" words. */
extern Size flake_directory_memory(uint64 span, uint32 count);

/* In the current memory context. */
extern FlakeDirectory flake_directory_create(uint64 span, uint32 count);

/* A bitmap must be told all its words, and then be ranked, before they are added. */
extern void flake_directory_announce(FlakeDirectory *directory, const uint64 *words, int count);
extern void flake_directory_rank(FlakeDirectory *directory);

/*
 * Adds the words of the rows from "first" on. "heads" gets for each the first row that had its
 * word, or the row itself if it is left out.
 */
extern void flake_directory_add(FlakeDirectory *directory, const uint64 *words, uint32 first,
								int count, uint32 *heads);

/* Replaces each row by numbers[row]. */
extern void flake_directory_renumber(FlakeDirectory *directory, const uint32 *numbers);

/* Returns how many of the words it has, with their positions and rows. Room is needed for count
 * + 16. */
extern int flake_directory_find(const FlakeDirectory *directory, const uint64 *words, int count,
								FlakePosition *positions, uint32 *heads);

#endif
