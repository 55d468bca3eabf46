#define _GNU_SOURCE
#include "scratch.h"

#include "require.h"

#include <unistd.h>

static char path[] = "/tmp/tripcoil-proof-XXXXXX";

tc_settings settings_from(tc_scope scope, const double *values)
{
    tc_settings settings;
    tc_error error;
    tc_settings_init(&settings, scope);
    for (tc_setting i = 0; i < TC_SETTINGS; i++) {
        REQUIRE(values[i] == 0 || tc_settings_put(&settings, i, fmax(values[i], 0)));
    }
    if (!tc_settings_finish(&settings, &error)) {
        fprintf(stderr, "%s\n", error.message);
        abort();
    }
    return settings;
}

static void remove_file(void)
{
    unlink(path);
}

const char *scratch_path(void)
{
    static bool named;
    if (!named) {
        REQUIRE(close(mkstemp(path)) == 0 && atexit(remove_file) == 0);
        named = true;
    }
    return path;
}

tc_store *scratch_store(unsigned capacity)
{
    tc_error error;
    tc_settings settings =
        settings_from(TC_FOR_STORE, (double[TC_SETTINGS]){[TC_CAPACITY] = capacity});
    unlink(scratch_path());
    tc_store *store = tc_store_open(path, TC_STORE_CREATE, &settings, NULL, &error);
    REQUIRE(store);
    return store;
}

/* The linker sends the core's calls here. These files need not outlast a power cut. */
int __wrap_fsync(int fd)
{
    (void)fd;
    return 0;
}

void __wrap_tc_os_flush(void *start, size_t size)
{
    (void)start;
    (void)size;
}
