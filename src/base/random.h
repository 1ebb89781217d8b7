/*
 * Random bits that are good enough for keys.
 */
#ifndef FLAKE_BASE_RANDOM_H
#define FLAKE_BASE_RANDOM_H

extern void flake_random_bytes(void *bytes, Size length);

/* From 1 to 2^63 - 1. */
extern uint64 flake_random_id(void);

#endif
