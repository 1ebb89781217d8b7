/*
 * The files are the cache's only index, and their modification times its order of use. Shared
 * memory has just their total size. A survey of the directory corrects that, and removes the oldest
 * files. It takes a fixed share of the cache, so its cost for each byte stored is constant.
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "access/htup_details.h"
#include "common/file_perm.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "src/base/clock.h"
#include "src/base/compat.h"
#include "src/base/define_setting.h"
#include "src/base/shared.h"
#include "src/store/cache/directory.h"

#define GIGABYTE (UINT64CONST(1) << 30)
#define SECOND (1000 * FLAKE_MILLISECOND)

/* A base backup does not even look into a directory with this prefix. */
#define DEFAULT_DIRECTORY "pgsql_tmp_flake_cache"
#define DEFAULT_BLOCKS ((int) (10 * GIGABYTE / BLCKSZ))

/* An eviction frees one part in so many, within a bound on the time that it takes. */
#define EVICTED_PART 16
#define MOST_EVICTED_BYTES (4 * GIGABYTE)

/* The disk may hold the WAL too, so one part in so many stays free, up to a gigabyte. */
#define FREE_PART 20

#define PAUSE_AFTER_FAILURE SECOND
#define LOG_INTERVAL (60 * SECOND)

/* While nothing is stored, nothing is evicted, and a rough order of use will do. */
#define TOUCH_SECONDS 60

typedef struct Shared
{
	pg_atomic_uint32 surveyed;	/* the hash of the directory that "bytes" is about, or 0 */
	pg_atomic_uint64 bytes;		/* signed: it may dip below 0 until the next survey */
	pg_atomic_uint64 reserved;	/* for the writes that are under way */
	pg_atomic_uint64 stored_at; /* in seconds of the files' clock */
	pg_atomic_uint64 failed_at;
	pg_atomic_uint64 logged_at;
	pg_atomic_uint64 counters[FLAKE_CACHE_COUNTERS];
} Shared;

typedef struct Entry
{
	uint64 used_at;
	int64 bytes;
	char *name;
} Entry;

typedef struct Survey
{
	DIR *directory;
	Entry *entries;
	Size count;
	Size capacity;
	int64 bytes;
} Survey;

char *flake_disk_cache_directory = NULL;
static int cache_blocks = DEFAULT_BLOCKS;

static bool
check_directory(char **value, void **extra, GucSource source)
{
	/* The rest is for the files' names. */
	if (**value != '\0' && strlen(*value) < MAXPGPATH - 128)
		return true;
	GUC_check_errdetail("The path must have from 1 to %d bytes.", MAXPGPATH - 129);
	return false;
}

void
flake_disk_cache_init(void)
{
	DefineCustomIntVariable("flake.cache_size",
							"Sets the disk space for copies of what is read from object storage.",
							"0 turns the cache off.", &cache_blocks, DEFAULT_BLOCKS, 0, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_BLOCKS, NULL, NULL, NULL);
	DefineCustomStringVariable(
		"flake.cache_directory", "Sets the directory of the cache of object storage.",
		"A relative path starts at the data directory.", &flake_disk_cache_directory,
		DEFAULT_DIRECTORY, PGC_SIGHUP, GUC_SUPERUSER_ONLY, check_directory, NULL, NULL);
}

static void
initialize(void *place)
{
	Shared *fresh = place;

	pg_atomic_init_u32(&fresh->surveyed, 0);
	pg_atomic_init_u64(&fresh->bytes, 0);
	pg_atomic_init_u64(&fresh->reserved, 0);
	pg_atomic_init_u64(&fresh->stored_at, (uint64) time(NULL));
	pg_atomic_init_u64(&fresh->failed_at, 0);
	pg_atomic_init_u64(&fresh->logged_at, 0);
	for (int counter = 0; counter < FLAKE_CACHE_COUNTERS; counter++)
		pg_atomic_init_u64(&fresh->counters[counter], 0);
}

static Shared *
shared(void)
{
	static Shared *found = NULL;

	if (found == NULL)
		found = flake_shared_struct("flake disk cache", sizeof(Shared), initialize);
	return found;
}

uint64
flake_disk_cache_limit(void)
{
	return (uint64) cache_blocks * BLCKSZ;
}

static uint64
used_bytes(void)
{
	int64 bytes = (int64) pg_atomic_read_u64(&shared()->bytes);

	return Max(bytes, 0);
}

void
flake_disk_cache_count(FlakeCacheCounter counter, uint64 amount)
{
	if (amount > 0)
		pg_atomic_fetch_add_u64(&shared()->counters[counter], (int64) amount);
}

void
flake_disk_cache_add(int64 bytes)
{
	pg_atomic_fetch_add_u64(&shared()->bytes, bytes);
	if (bytes > 0)
		pg_atomic_write_u64(&shared()->stored_at, (uint64) time(NULL));
}

static bool
is_within(pg_atomic_uint64 *event, uint64 interval)
{
	uint64 time = pg_atomic_read_u64(event);

	return time != 0 && flake_now() - time < interval;
}

bool
flake_disk_cache_works(void)
{
	return cache_blocks > 0 && !is_within(&shared()->failed_at, PAUSE_AFTER_FAILURE);
}

void
flake_disk_cache_note_failure(const char *path)
{
	int cause = errno;

	flake_disk_cache_count(FLAKE_CACHE_FAILED_WRITES, 1);
	pg_atomic_write_u64(&shared()->failed_at, flake_now());
	if (is_within(&shared()->logged_at, LOG_INTERVAL))
		return;
	pg_atomic_write_u64(&shared()->logged_at, flake_now());
	errno = cause;
	ereport(LOG, (errcode_for_file_access(),
				  errmsg("could not write to flake's disk cache at \"%s\": %m", path),
				  errdetail("Queries fetch what it lacks from object storage."),
				  errhint("Check the disk and flake.cache_directory."), errhidestmt(true)));
}

void
flake_disk_cache_make_directory(void)
{
	char path[MAXPGPATH];

	strlcpy(path, flake_disk_cache_directory, sizeof(path));
	if (pg_mkdir_p(path, pg_dir_create_mode) == 0)
		pg_atomic_write_u32(&shared()->surveyed, 0);
}

void
flake_disk_cache_touch(int fd, const struct stat *status)
{
	if ((uint64) status->st_mtime <= pg_atomic_read_u64(&shared()->stored_at) ||
		llabs(time(NULL) - status->st_mtime) > TOUCH_SECONDS)
		(void) futimens(fd, NULL);
}

int64
flake_disk_cache_file_bytes(const struct stat *status)
{
	return (int64) status->st_blocks * 512;
}

static uint32
directory_hash(void)
{
	return hash_bytes((const unsigned char *) flake_disk_cache_directory,
					  (int) strlen(flake_disk_cache_directory)) |
		   1;
}

static void
add_entry(Survey *survey, const char *name, const struct stat *status)
{
	int64 bytes = flake_disk_cache_file_bytes(status);

	if (survey->count == survey->capacity)
	{
		survey->capacity *= 2;
		survey->entries = repalloc_huge(survey->entries, sizeof(Entry) * survey->capacity);
	}
	survey->entries[survey->count++] =
		(Entry){status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec, bytes, pstrdup(name)};
	survey->bytes += bytes;
}

/* What others store meanwhile may count twice, which errs on the safe side. */
static void
measure(Survey *survey)
{
	int64 believed = (int64) pg_atomic_read_u64(&shared()->bytes);
	const struct dirent *file;

	survey->capacity = 1024;
	survey->entries = palloc(sizeof(Entry) * survey->capacity);
	while (survey->directory != NULL &&
		   (file = ReadDirExtended(survey->directory, flake_disk_cache_directory, DEBUG1)) != NULL)
	{
		struct stat status;

		CHECK_FOR_INTERRUPTS();
		if (strncmp(file->d_name, FLAKE_PIECE_PREFIX, strlen(FLAKE_PIECE_PREFIX)) == 0 &&
			fstatat(dirfd(survey->directory), file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
			add_entry(survey, file->d_name, &status);
	}
	if (survey->directory != NULL)
		pg_atomic_fetch_add_u64(&shared()->bytes, survey->bytes - believed);
	else
		pg_atomic_write_u64(&shared()->bytes, 0);
	pg_atomic_write_u32(&shared()->surveyed, directory_hash());
}

static int
compare_uses(const void *left_entry, const void *right_entry)
{
	const Entry *left = left_entry;
	const Entry *right = right_entry;

	return (left->used_at > right->used_at) - (left->used_at < right->used_at);
}

/* Removes the oldest files until no more than "kept" bytes are left. Returns how many. */
static uint64
remove_oldest(Survey *survey, uint64 kept)
{
	uint64 count = 0;

	qsort(survey->entries, survey->count, sizeof(Entry), compare_uses);
	for (const Entry *entry = survey->entries;
		 entry < survey->entries + survey->count && (kept == 0 || used_bytes() > kept); entry++)
	{
		CHECK_FOR_INTERRUPTS();
		if (unlinkat(dirfd(survey->directory), entry->name, 0) != 0)
			continue;
		flake_disk_cache_add(-entry->bytes);
		count++;
	}
	return count;
}

static uint64
less_one_eviction(uint64 bytes)
{
	return bytes - Min(bytes / EVICTED_PART, MOST_EVICTED_BYTES);
}

/*
 * If the files have over "limit" bytes, removes enough of them to leave room, and returns how many.
 * Returns -1 if another process is at it.
 */
static int64
survey_directory(uint64 limit)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake cache survey", ALLOCSET_DEFAULT_SIZES));
	Survey survey = {.directory = AllocateDir(flake_disk_cache_directory)};
	int64 removed = -1;

	if (survey.directory == NULL || flock(dirfd(survey.directory), LOCK_EX | LOCK_NB) == 0 ||
		errno != EWOULDBLOCK)
	{
		measure(&survey);
		removed = limit == 0 || used_bytes() > limit
					  ? (int64) remove_oldest(&survey, less_one_eviction(limit))
					  : 0;
	}
	FreeDir(survey.directory);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return removed;
}

static bool
needs_survey(uint64 limit)
{
	return pg_atomic_read_u32(&shared()->surveyed) != directory_hash() ||
		   (used_bytes() > limit && !is_within(&shared()->failed_at, PAUSE_AFTER_FAILURE));
}

/* Whoever finds another process at it relies on that one's next round. */
static void
trim_to(uint64 limit)
{
	while (needs_survey(limit))
	{
		int64 removed = survey_directory(limit);

		if (removed == 0 && used_bytes() > limit)
			pg_atomic_write_u64(&shared()->failed_at, flake_now());
		if (removed <= 0)
			break;
		flake_disk_cache_count(FLAKE_CACHE_EVICTIONS, removed);
	}
}

void
flake_disk_cache_trim(void)
{
	trim_to(flake_disk_cache_limit());
}

static bool
disk_has_room(uint64 bytes)
{
	struct statvfs disk;

	return statvfs(flake_disk_cache_directory, &disk) != 0 || disk.f_blocks == 0 ||
		   (uint64) disk.f_bavail * disk.f_frsize >=
			   bytes + Min((uint64) disk.f_blocks * disk.f_frsize / FREE_PART, GIGABYTE);
}

static bool
make_room_on_disk(uint64 bytes)
{
	int64 removed;

	if (disk_has_room(bytes))
		return true;
	removed = survey_directory(less_one_eviction(used_bytes()));
	flake_disk_cache_count(FLAKE_CACHE_EVICTIONS, Max(removed, 0));
	if (disk_has_room(bytes))
		return true;
	errno = ENOSPC;
	flake_disk_cache_note_failure(flake_disk_cache_directory);
	return false;
}

/* Other writers do not wait for an eviction, so it begins while they still have some room. */
static uint64
eviction_threshold(uint64 limit, uint64 bytes)
{
	uint64 coming = bytes + pg_atomic_read_u64(&shared()->reserved);
	uint64 margin = (limit - less_one_eviction(limit)) / 2;

	return limit - Min(Max(coming, margin), limit);
}

bool
flake_disk_cache_reserve(uint64 bytes)
{
	uint64 limit = flake_disk_cache_limit();
	uint64 reserved;

	if (!flake_disk_cache_works() || bytes > limit)
		return false;
	trim_to(eviction_threshold(limit, bytes));
	if (!make_room_on_disk(bytes))
		return false;

	/* In this order, since a writer's bytes are used before they cease to be reserved. */
	reserved = pg_atomic_add_fetch_u64(&shared()->reserved, (int64) bytes);
	if (reserved + used_bytes() <= limit)
		return true;
	flake_disk_cache_release(bytes);
	return false;
}

void
flake_disk_cache_release(uint64 bytes)
{
	pg_atomic_fetch_sub_u64(&shared()->reserved, (int64) bytes);
}

FLAKE_SQL_FUNCTION(flake_cache_counters);
Datum
flake_cache_counters(PG_FUNCTION_ARGS)
{
	Datum values[FLAKE_CACHE_COUNTERS + 1];
	bool nulls[lengthof(values)] = {false};
	TupleDesc descriptor;

	get_call_result_type(fcinfo, NULL, &descriptor);
	flake_disk_cache_trim();
	values[0] = UInt64GetDatum(used_bytes());
	for (int counter = 0; counter < FLAKE_CACHE_COUNTERS; counter++)
		values[counter + 1] = UInt64GetDatum(pg_atomic_read_u64(&shared()->counters[counter]));
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(descriptor), values, nulls));
}

FLAKE_SQL_FUNCTION(flake_clear_cache);
Datum
flake_clear_cache(PG_FUNCTION_ARGS)
{
	while (survey_directory(0) < 0)
		flake_nap(10);
	pg_atomic_write_u64(&shared()->failed_at, 0);
	PG_RETURN_VOID();
}
