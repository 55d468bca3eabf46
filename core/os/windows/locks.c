/* A lock here keeps others from reading its bytes, so these lie far past the end of any store. It
 * belongs to the handle that took it, which no child inherits. */
#include "os/windows/win32.h"

enum { TRIES = 20 };

static OVERLAPPED place_of(uint64_t byte)
{
    uint64_t offset = (UINT64_C(1) << 48) + byte;
    OVERLAPPED place = {0};
    place.Offset = (DWORD)offset;
    place.OffsetHigh = (DWORD)(offset >> 32);
    return place;
}

/* Through a second handle, so that the store's own sees this lock as it does any other. A process
 * that is just testing a range around the byte holds it for a moment. */
bool tc_os_life_lock_take(tc_os_life_lock *lock, const tc_file *file, uint64_t byte)
{
    HANDLE own = ReOpenFile(handle_of(file), GENERIC_READ, SHARE_ALL, 0);
    if (own == INVALID_HANDLE_VALUE)
        return tc_win32_fail();
    *lock = (tc_os_life_lock){{(intptr_t)own, file->id}, NULL};
    for (int tries = 0; tries < TRIES; tries++) {
        OVERLAPPED place = place_of(byte);
        if (LockFileEx(own, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place))
            return true;
        tc_win32_fail();
        SwitchToThread();
    }
    CloseHandle(own);
    return false;
}

void tc_os_life_lock_drop(const tc_os_life_lock *lock)
{
    tc_os_close(&lock->file);
}

/* The only way to ask is to try. Shared locks keep those who ask out of each other's way. */
bool tc_os_life_locked(const tc_file *file, uint64_t first, uint64_t count)
{
    OVERLAPPED place = place_of(first);
    DWORD low = (DWORD)count, high = (DWORD)(count >> 32);
    if (!LockFileEx(handle_of(file), LOCKFILE_FAIL_IMMEDIATELY, 0, low, high, &place))
        return true;
    UnlockFileEx(handle_of(file), 0, low, high, &place);
    return false;
}
