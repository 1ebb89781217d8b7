/*
 * The headers of a server built against glibc before 2.26, such as conda-forge's, include this
 * file, which later glibc merged into locale.h. It is found only where the system has none.
 */
#include <locale.h>
