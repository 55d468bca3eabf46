/* Runs a workload as an embedding program would: in independent Lua states in several threads, and
 * then again and again with one more allocation allowed each time, Lua's or the core's. It is built
 * with ASan, which reports any leak or misuse of memory on the way. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 200 };

/* LuaJIT 2.1-20230119 can crash when it runs out of memory, as in string.sub, with no module
 * loaded. So there only the core's allocations fail. */
enum { FAILS_LUA = LUA_VERSION_NUM > 501 };

int luaopen_tripcoil_internal_native(lua_State *L);
void *__real_calloc(size_t count, size_t size);

static const char *workload;
static char store[64];

/* Allocations left before two in a row fail, since Lua 5.4 collects and tries once more. */
static _Thread_local long allowed = -1;
static _Thread_local int refusals;

static bool refuse(void)
{
    if (allowed > 0)
        allowed--;
    return allowed == 0 && refusals++ < 2;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return refuse() ? NULL : __real_calloc(count, size);
}

static void *allocate(void *unused, void *block, size_t old_size, size_t size)
{
    (void)unused;
    if (size == 0) {
        free(block);
        return NULL;
    }
    bool may_fail = FAILS_LUA && (!block || size > old_size);
    return may_fail && refuse() ? NULL : realloc(block, size);
}

static void require(lua_State *L, bool passed)
{
    if (!passed) {
        (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
        exit(EXIT_FAILURE);
    }
}

/* Leaves the workload's table of functions on the stack. */
static lua_State *open_state(void)
{
    lua_State *L = lua_newstate(allocate, NULL);
    luaL_openlibs(L);
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "preload");
    lua_pushcfunction(L, luaopen_tripcoil_internal_native);
    lua_setfield(L, -2, "tripcoil.internal.native");
    lua_settop(L, 0);
    require(L, luaL_loadfile(L, workload) == 0);
    lua_pushstring(L, store);
    require(L, lua_pcall(L, 1, 1, 0) == 0);
    return L;
}

static void run(lua_State *L, const char *function, lua_Integer argument)
{
    lua_getfield(L, 1, function);
    lua_pushinteger(L, argument);
    require(L, lua_pcall(L, 1, 0, 0) == 0);
}

static void *run_thread(void *unused)
{
    lua_State *L = open_state();
    run(L, "share", ROUNDS);
    lua_close(L);
    return unused;
}

static void run_in_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run_thread, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    lua_State *L = open_state();
    run(L, "check_shared", (lua_Integer)THREADS * ROUNDS);
    lua_close(L);
}

static long run_out_of_memory(void)
{
    lua_State *L = open_state();
    long failed = 0;
    do {
        lua_getfield(L, 1, "everything");
        refusals = 0;
        allowed = ++failed;
        int status = lua_pcall(L, 0, 0, 0);
        allowed = -1;
        require(L, status == 0 || (refusals && strstr(lua_tostring(L, -1), "memory")));
        lua_settop(L, 1);
        run(L, "check_recovered", 0);
    } while (refusals);
    lua_close(L);
    return failed - 1;
}

int main(int count, char **arguments)
{
    char folder[] = "/tmp/tripcoil-XXXXXX";
    if (count != 2 || !mkdtemp(folder))
        return EXIT_FAILURE;
    workload = arguments[1];
    (void)snprintf(store, sizeof store, "%s/store", folder);

    run_in_threads();
    long failures = run_out_of_memory();
    printf("%d threads agreed, and %ld failed allocations did no harm\n", THREADS, failures);
    unlink(store);
    rmdir(folder);
    return failures > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
