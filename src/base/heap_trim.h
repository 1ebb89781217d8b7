/*
 * Gives the system back the memory that statements have freed.
 */
#ifndef FLAKE_HEAP_TRIM_H
#define FLAKE_HEAP_TRIM_H

/* For the end of a transaction. It does nothing most of the time, and cannot fail. */
extern void flake_heap_trim_if_due(void);

#endif
