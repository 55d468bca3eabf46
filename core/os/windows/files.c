#include "os/windows/win32.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* In UTF-16 units: the longest path, and the room that a draft's name may take beyond it. */
enum { LONGEST = 32767, DRAFT_NAME = 32 };

typedef struct {
    wchar_t *name; /* within `full` */
    wchar_t given[LONGEST], full[LONGEST + DRAFT_NAME];
} wide_path;

/* Makes the path absolute, and gives one on a drive the prefix that lifts the limit of 260 units.
 * The caller frees it. */
static wide_path *widen(const char *path)
{
    static const wchar_t prefix[] = {'\\', '\\', '?', '\\'};
    enum { PREFIX = sizeof prefix / sizeof *prefix };
    wide_path *wide = *path ? malloc(sizeof *wide) : NULL;
    if (!wide) {
        errno = *path ? ENOMEM : ENOENT;
        return NULL;
    }
    wchar_t *absolute = wide->full + PREFIX;
    DWORD length = 0;
    if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide->given, LONGEST))
        length = GetFullPathNameW(wide->given, LONGEST - PREFIX, absolute, NULL);
    if (length > 0 && length < LONGEST - PREFIX) {
        memcpy(wide->full, prefix, sizeof prefix);
        wide->name = absolute[0] == '\\' ? absolute : wide->full;
        return wide;
    }
    if (length > 0 || GetLastError() == ERROR_INSUFFICIENT_BUFFER)
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    tc_win32_fail();
    free(wide);
    return NULL;
}

static bool open_wide(tc_file *file, const wchar_t *path, DWORD access, DWORD how, DWORD flags)
{
    HANDLE handle = CreateFileW(path, access, SHARE_ALL, NULL, how, flags, NULL);
    file->handle = (intptr_t)handle;
    return handle != INVALID_HANDLE_VALUE || tc_win32_fail();
}

/* Opens a folder or a link too, as itself. */
static bool open_entry(tc_file *file, const wchar_t *path, DWORD access)
{
    return open_wide(file, path, access, OPEN_EXISTING,
                     FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
}

/* Fills in the file's identity. ReFS needs the long form, which FAT does not have. */
static bool inspect(tc_file *file, DWORD *attributes)
{
    BY_HANDLE_FILE_INFORMATION about;
    FILE_ID_INFO long_id;
    uint64_t halves[2];
    errno = ENODEV;
    if (GetFileType(handle_of(file)) != FILE_TYPE_DISK)
        return false;
    if (!GetFileInformationByHandle(handle_of(file), &about))
        return tc_win32_fail();
    *attributes = about.dwFileAttributes;
    file->id.device = about.dwVolumeSerialNumber;
    file->id.inode = (uint64_t)about.nFileIndexHigh << 32 | about.nFileIndexLow;
    if (GetFileInformationByHandleEx(handle_of(file), FileIdInfo, &long_id, sizeof long_id)) {
        memcpy(halves, &long_id.FileId, sizeof halves);
        file->id = (tc_file_id){long_id.VolumeSerialNumber ^ halves[1], halves[0]};
    }
    return true;
}

static bool is_link(const tc_file *file)
{
    FILE_ATTRIBUTE_TAG_INFO about;
    return !GetFileInformationByHandleEx(handle_of(file), FileAttributeTagInfo, &about,
                                         sizeof about) ||
           IsReparseTagNameSurrogate(about.ReparseTag);
}

bool tc_os_find_group(const char *name, int64_t *group)
{
    (void)name, (void)group;
    errno = ENOSYS;
    return false;
}

/* Every byte is written, as Windows does not promise that a file grows by zeros. */
static bool fill(const tc_file *file, const tc_new_file *contents)
{
    static const char zeros[65536] = {0};
    DWORD wrote;
    for (size_t at = 0; at < contents->size; at += wrote) {
        bool given = at < contents->start_size;
        size_t left = (given ? contents->start_size : contents->size) - at;
        if (!WriteFile(handle_of(file), given ? (const char *)contents->start + at : zeros,
                       (DWORD)(left < sizeof zeros ? left : sizeof zeros), &wrote, NULL))
            return tc_win32_fail();
    }
    return FlushFileBuffers(handle_of(file)) || tc_win32_fail();
}

/* Of those who race, one rename succeeds. A virus scanner may have opened the draft meanwhile. */
static bool rename_if_absent(const wchar_t *draft, const wchar_t *path)
{
    for (int tries = 0; !MoveFileExW(draft, path, 0); tries++) {
        tc_win32_fail();
        if (errno != EAGAIN || tries == 100)
            return false;
        tc_os_sleep(10000);
    }
    return true;
}

/* Changes the path's last part to a name that no file has. */
static bool name_a_draft(wchar_t *path)
{
    uint64_t random;
    if (!tc_os_random(&random))
        return false;
    swprintf(wcsrchr(path, '\\') + 1, DRAFT_NAME, L".tripcoil-%016llx", (unsigned long long)random);
    return true;
}

/* Builds the file under another name, and renames it only when it is whole. */
static bool build(const wchar_t *path, wchar_t *draft, const tc_new_file *contents)
{
    tc_file file;
    if (!name_a_draft(draft) ||
        !open_wide(&file, draft, GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_NORMAL))
        return false;
    bool filled = fill(&file, contents);
    tc_os_close(&file);
    if (filled && rename_if_absent(draft, path))
        return true;
    DeleteFileW(draft);
    return filled && errno == EEXIST;
}

/* Not every file system can rename over a file that is open. So the new one waits, whole, under the
 * name `next` while the old one is moved away, and whoever then finds no file puts it in place. */
static bool replace(const wchar_t *path, const wchar_t *next, wchar_t *draft,
                    const tc_new_file *contents)
{
    DeleteFileW(next);
    if (!build(next, draft, contents))
        return false;
    if (!name_a_draft(draft) || !rename_if_absent(path, draft)) {
        DeleteFileW(next);
        return false;
    }
    if (!rename_if_absent(next, path) && errno != ENOENT)
        return false;
    DeleteFileW(draft);
    return true;
}

static bool put_at(const char *path, const tc_new_file *contents, bool replaces)
{
    wide_path *wide = widen(path), *next = wide ? widen(path) : NULL;
    wide_path *draft = next ? widen(path) : NULL;
    if (draft)
        swprintf(wcschr(next->name, 0), DRAFT_NAME, L".tripcoil-next");
    bool made = draft && (replaces ? replace(wide->name, next->name, draft->name, contents)
                                   : rename_if_absent(next->name, wide->name) ||
                                         build(wide->name, draft->name, contents));
    free(draft);
    free(next);
    free(wide);
    return made;
}

bool tc_os_create(const char *path, const tc_new_file *contents, bool *in_group)
{
    *in_group = false;
    return put_at(path, contents, false);
}

bool tc_os_replace(const char *path, const tc_file *old, const void *bytes, size_t size)
{
    (void)old;
    return put_at(path, &(tc_new_file){bytes, size, size, 0, -1}, true);
}

bool tc_os_identify(const char *path, tc_file_id *id)
{
    tc_file file;
    DWORD attributes;
    wide_path *wide = widen(path);
    bool opened = wide && open_entry(&file, wide->name, FILE_READ_ATTRIBUTES);
    free(wide);
    if (!opened)
        return false;
    bool known = inspect(&file, &attributes);
    if (known)
        *id = file.id;
    tc_os_close(&file);
    return known;
}

static bool open_regular(tc_file *file, const wchar_t *path, DWORD access)
{
    DWORD attributes = 0;
    if (!open_entry(file, path, access))
        return false;
    bool fit = inspect(file, &attributes), tagged = attributes & FILE_ATTRIBUTE_REPARSE_POINT;
    if (fit && tagged && is_link(file)) {
        errno = ELOOP;
        fit = false;
    } else if (fit && (attributes & FILE_ATTRIBUTE_DIRECTORY)) {
        errno = EISDIR;
        fit = false;
    }
    if (fit && !tagged)
        return true;
    tc_os_close(file);
    /* Any other reparse point is a file that a driver serves, as in OneDrive or a container. */
    return fit && open_wide(file, path, access, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL);
}

bool tc_os_open(tc_file *file, const char *path, bool writable)
{
    wide_path *wide = widen(path);
    bool opened =
        wide && open_regular(file, wide->name, GENERIC_READ | (writable ? GENERIC_WRITE : 0));
    free(wide);
    return opened;
}

/* Programs close their descriptors wholesale, but not their handles. */
bool tc_os_is_open(const tc_file *file)
{
    (void)file;
    return true;
}

void tc_os_close(const tc_file *file)
{
    CloseHandle(handle_of(file));
}

bool tc_os_read_start(const tc_file *file, void *start, size_t wanted, uint64_t *size)
{
    LARGE_INTEGER whole;
    OVERLAPPED at_start = {0};
    DWORD got;
    if (!GetFileSizeEx(handle_of(file), &whole))
        return tc_win32_fail();
    *size = (uint64_t)whole.QuadPart;
    return ReadFile(handle_of(file), start, (DWORD)wanted, &got, &at_start) ||
           GetLastError() == ERROR_HANDLE_EOF || tc_win32_fail();
}

/* A file gets its space with its size, unless someone has marked it sparse or compressed. */
bool tc_os_reserve(const tc_file *file)
{
    (void)file;
    return true;
}

/* The view keeps the mapping open. */
void *tc_os_map(const tc_file *file, size_t size, bool writable)
{
    HANDLE mapping = CreateFileMappingW(handle_of(file), NULL,
                                        writable ? PAGE_READWRITE : PAGE_READONLY, 0, 0, NULL);
    void *base = mapping
                     ? MapViewOfFile(mapping, writable ? FILE_MAP_WRITE : FILE_MAP_READ, 0, 0, size)
                     : NULL;
    if (!base)
        tc_win32_fail();
    if (mapping)
        CloseHandle(mapping);
    return base;
}

void tc_os_unmap(void *base, size_t size)
{
    (void)size;
    UnmapViewOfFile(base);
}

void tc_os_flush(void *start, size_t size)
{
    FlushViewOfFile(start, size);
}
