/*
 * Memory for large reads. Touching fresh memory costs more than copying into it, so slabs ask for
 * huge pages and the process reuses them from one partition and one query to the next.
 */
#ifndef FLAKE_SLAB_H
#define FLAKE_SLAB_H

/* A list of slabs, empty when NULL. No memory context owns it: the holder must release it. */
typedef struct FlakeSlab FlakeSlab;

/* The result is MAXALIGNed, and FLAKE_PADDING bytes after it are readable. */
extern char *flake_slab_alloc(FlakeSlab **list, Size size);

/* Empties the list. Its slabs are kept for reuse. */
extern void flake_slab_release(FlakeSlab **list);

/* Returns all but a few megabytes of the unused slabs to the system. */
extern void flake_slab_trim(void);

#endif
