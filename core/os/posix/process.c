#define _GNU_SOURCE
#include "os/os.h"

#include "tripcoil.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*_Atomic child_handler)(void);

int64_t tc_os_wall_time(void)
{
    struct timespec time = {0};
    timespec_get(&time, TIME_UTC);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

void tc_os_sleep(int64_t micros)
{
    nanosleep(&(struct timespec){micros / 1000000, micros % 1000000 * 1000}, NULL);
}

void tc_os_stay_loaded(void)
{
    Dl_info library;
    if (dladdr(&lock, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

bool tc_os_random(uint64_t *bits)
{
    return getentropy(bits, sizeof *bits) == 0;
}

void tc_os_lock(void)
{
    pthread_mutex_lock(&lock);
}

void tc_os_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void start_child(void)
{
    tc_os_unlock();
    child_handler();
}

static void watch_forks(void)
{
    pthread_atfork(tc_os_lock, tc_os_unlock, start_child);
}

void tc_os_watch_forks(void (*in_child)(void))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!child_handler)
        child_handler = in_child;
    pthread_once(&once, watch_forks);
}
