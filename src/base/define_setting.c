/*
 * Putting a new setting in its place in PostgreSQL 15's sorted array.
 */
#include "postgres.h"

#include "utils/guc_tables.h"

#include "src/base/define_setting.h"

#if PG_VERSION_NUM < 160000

#define ALIAS "~flake"

/* As guc_name_compare(). */
static int
compare_names(const char *left, const char *right)
{
	for (; *left != '\0' && *right != '\0'; left++, right++)
	{
		int difference = (char) pg_ascii_tolower(*left) - (char) pg_ascii_tolower(*right);

		if (difference != 0)
			return difference;
	}
	return (*left != '\0') - (*right != '\0');
}

/* One that has been set already takes its placeholder's place, without a sort. */
const char *
flake_setting_alias(const char *name)
{
	struct config_generic **settings = get_guc_variables();

	for (int place = GetNumConfigOptions() - 1; place >= 0; place--)
	{
		int order = compare_names(settings[place]->name, name);

		if (order <= 0)
			return order == 0 ? name : ALIAS;
	}
	return ALIAS;
}

void
flake_setting_rename(const char *name)
{
	struct config_generic **settings = get_guc_variables();
	int place = GetNumConfigOptions() - 1;
	struct config_generic *setting;

	while (place >= 0 && compare_names(settings[place]->name, ALIAS) > 0)
		place--;
	if (place < 0 || strcmp(settings[place]->name, ALIAS) != 0)
		return;
	setting = settings[place];
	free(unconstify(char *, setting->name));
	setting->name = name;
	for (; place > 0 && compare_names(settings[place - 1]->name, name) > 0; place--)
		settings[place] = settings[place - 1];
	settings[place] = setting;
}

#endif
