/*
 * Small structures in the server's shared memory, with or without preloading.
 */
#ifndef FLAKE_BASE_SHARED_H
#define FLAKE_BASE_SHARED_H

/*
 * Finds one by name. The first process to ask gets it zeroed and runs "initialize", if given, which
 * must not fail.
 */
extern void *flake_shared_struct(const char *name, Size size, void (*initialize)(void *));

/* Errors raised between these calls say that it is flake that needs the shared memory. */
extern void flake_shared_begin_allocating(ErrorContextCallback *context);
extern void flake_shared_end_allocating(ErrorContextCallback *context);

#endif
