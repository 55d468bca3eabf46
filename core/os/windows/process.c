#include "os/windows/win32.h"
#include "tripcoil.h"

#include <bcrypt.h>
#include <string.h>

static SRWLOCK lock = SRWLOCK_INIT;

/* When this key was made: it lives in memory, and the kernel builds it as it starts. So it changes
 * exactly when the clock starts over, which neither hibernation nor a fast startup causes. */
bool tc_os_boot(uint64_t id[4])
{
    HKEY key;
    FILETIME made;
    if (RegOpenKeyExW(HKEY_LOCAL_MACHINE, L"HARDWARE\\DESCRIPTION", 0, KEY_QUERY_VALUE, &key) !=
        ERROR_SUCCESS)
        return false;
    bool told = RegQueryInfoKeyW(key, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                                 &made) == ERROR_SUCCESS;
    RegCloseKey(key);
    memset(id, 0, 4 * sizeof *id);
    if (told)
        memcpy(id, &made, sizeof made);
    return told;
}

bool tc_os_random(uint64_t *bits)
{
    errno = EIO;
    return BCryptGenRandom(NULL, (PUCHAR)bits, sizeof *bits, BCRYPT_USE_SYSTEM_PREFERRED_RNG) >= 0;
}

void tc_os_stay_loaded(void)
{
    HMODULE library;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (LPCWSTR)(void *)&lock, &library);
}

void tc_os_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void tc_os_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

/* Windows has no fork. */
void tc_os_watch_forks(void (*in_child)(void))
{
    (void)in_child;
}
