-- The C module, with the functions that every call uses rebound through the FFI on LuaJIT: a call
-- through Lua's C API would end the compiled trace.

if _VERSION == "Lua 5.1" and not package.loaded.jit then
    error("tripcoil: this is PUC Lua 5.1, where a guarded call could not yield; use LuaJIT, or Lua 5.3 or later", 0)
end

local native = require("tripcoil.internal.native")

local VERSION = "0.3.0"
if native.VERSION ~= VERSION then
    error(
        ("tripcoil: the Lua files are version %s, but the C module in this process is version %s; "
            .. "restart the process, as a reload keeps the old module"):format(VERSION, tostring(native.VERSION)),
        0
    )
end

local core = {}
for name, value in pairs(native) do
    core[name] = value
end

--- Stands for the monotonic clock, which the core reads only if a rule needs it.
core.NOW = 0 / 0

--- Whether a result has a flag. No bit operator is common to Lua 5.4 and LuaJIT.
---@param result integer
---@param flag integer
---@return boolean
function core.has(result, flag)
    return result % (flag + flag) >= flag
end

core.HOT_DECLARATION = [[
struct {
    int32_t (*admit)(struct tripcoil_holder *holder, double now, bool alone);
    int32_t (*record)(struct tripcoil_holder *holder, int outcome, double now);
    int32_t (*answered)(struct tripcoil_holder *holder, double now);
    void (*name_cause)(struct tripcoil_holder *holder, const char *text, size_t length);
    double (*retry_after)(const struct tripcoil_holder *holder);
    int (*status_outcome)(const void *statuses, int status);
    bool (*group_use)(struct tripcoil_group *group, int place);
    void (*pool_exclude)(struct tripcoil_pool *pool, int host);
    int32_t (*pool_pick)(struct tripcoil_pool *pool, struct tripcoil_holder *into, const char *key,
                         size_t length, double now);
    int (*pool_picked)(const struct tripcoil_pool *pool);
    bool (*pool_has_untried)(struct tripcoil_pool *pool);
    bool (*pool_outdated)(const struct tripcoil_pool *pool);
    void (*watch_setup)(struct tripcoil_context *context, void *add_cleanup, void *status_of);
    int (*watch_of)(struct tripcoil_context *context, void *request, struct tripcoil_watch *spare);
    void (*watch_add)(struct tripcoil_watch *watch, struct tripcoil_holder *holder, bool is_call);
    bool (*watch_ended)(const struct tripcoil_watch *watch);
    bool (*watch_is_empty)(const struct tripcoil_watch *watch);
    int (*next_ended)(struct tripcoil_context *context);
}]]

if package.loaded.jit then
    local ffi = require("ffi")
    ffi.cdef([[
        struct tripcoil_context; struct tripcoil_group; struct tripcoil_holder;
        struct tripcoil_pool; struct tripcoil_watch;
    ]])
    local hot = ffi.cast(core.HOT_DECLARATION .. " *", native.hot)
    for name in core.HOT_DECLARATION:gmatch("%(%*([%w_]+)%)") do
        core[name] = hot[name]
    end
end

return core
