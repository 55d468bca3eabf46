-- Stores: the files through which processes share breakers.

local breaker = require("tripcoil.internal.breaker")
local check = require("tripcoil.internal.check")
local config = require("tripcoil.internal.settings")
local core = require("tripcoil.internal.core")

--- A file in which breakers of one name share their state between processes.
---@class tripcoil.Store
---@field package _store userdata
local Store = { __name = "tripcoil.Store" }
Store.__index = Store

--- One object for each file, however its path was spelt. In nginx a store stays open, because a
--- worker may have no permission to open again what the master let go.
---@type table<string, tripcoil.Store>
local by_file = rawget(_G, "ngx") and {} or setmetatable({}, { __mode = "v" })

local store = { by_file = by_file }

--- The core takes these as C strings.
---@param text string
---@param what string
local function check_no_zero(text, what)
    if text:find("\0", 1, true) then
        check.fail("%s must not hold a zero byte, as %s does", what, check.show(text))
    end
end

---@param group any
---@return string?
local function group_name(group)
    if type(group) == "number" and group % 1 == 0 and group >= 0 and group < 2 ^ 32 then
        return ("%.0f"):format(group)
    elseif type(group) == "string" then
        check_no_zero(group, "unix_group")
        return group
    elseif group then
        core.refuse("unix_group", group)
    end
end

--- These apply only if the file has to be created.
---@class tripcoil.StoreSettings
---@field capacity integer? how many breakers it has room for; 1024 unless given
---@field mode integer? its permission bits; octal 600 unless given
---@field unix_group string|integer|nil the name or number of the group that owns it

--- Opens a store, or creates it. Raises if the file cannot be used.
---@param path string
---@param settings tripcoil.StoreSettings?
---@return tripcoil.Store
function store.open(path, settings)
    check.type(path, "string", "a store's path")
    check_no_zero(path, "a store's path")
    settings = check.given(settings)
    settings = settings == nil and {} or settings
    local native, file = core.store(path, config.native(settings, core.FOR_STORE), group_name(settings.unix_group))
    local opened = by_file[file] or setmetatable({ _store = native }, Store)
    by_file[file] = opened
    return opened
end

--- nginx hides from its workers what no `env` directive names, so there the values at loading stand.
---@type table<string, string?>
local at_loading = {}
for _, name in ipairs(rawget(_G, "ngx") and { "TRIPCOIL_STORE", "TRIPCOIL_SHADOW", "TRIPCOIL_DISABLED" } or {}) do
    at_loading[name] = os.getenv(name)
end

---@param name string
---@return string?
local function variable(name)
    return at_loading[name] or os and os.getenv(name) -- an embedder may leave out `os`
end

--- Kept for good: a process that has changed its user or its folder could not open the file again.
---@type table<string, tripcoil.Store>
local defaults = {}

---@param path string
---@return tripcoil.Store
local function open_default(path)
    if not defaults[path] then
        local ok, opened = pcall(store.open, path)
        if not ok then
            check.fail("TRIPCOIL_STORE: %s", (tostring(opened):gsub("^.-tripcoil: ", "")))
        end
        defaults[path] = opened
    end
    return defaults[path]
end

--- Checks all of a breaker's, a group's or a pool's arguments, and only then opens its store.
---@param name any
---@param settings any
---@param scope integer
---@return tripcoil.Config
function store.configure(name, settings, scope)
    check.type(name, "string", "a name")
    core.check_name(name)
    settings = check.given(settings)
    settings = settings == nil and {} or settings
    local path, shadow = variable("TRIPCOIL_STORE"), variable("TRIPCOIL_SHADOW")
    local native, shown, default = config.native(settings, scope, path, shadow, variable("TRIPCOIL_DISABLED"))
    local made = config.new(shown, settings)
    made.native = native
    if default or type(made.store) == "string" then
        made.store = default and open_default(default) or store.open(made.store)
        shown.store = made.store
    elseif made.store and getmetatable(made.store) ~= Store then
        core.refuse("store", made.store)
    end
    return made
end

--- Attaches to a breaker, with its workers' settings.
---@param name string
---@return tripcoil.Breaker?
---@return string? err
function Store:get(name)
    check.self(self, Store)
    check.type(name, "string", "a name")
    local handle, message = core.attach(self._store, name)
    if not handle then
        return nil, message
    end
    return breaker.adopt(name, handle, config.new(core.own_settings(handle), { store = self }))
end

--- Forgets a breaker, with its state and counts. A process that still has it goes on with a new one,
--- which its next call lists again.
---@param name string
---@return true?
---@return string? err
function Store:remove(name)
    check.self(self, Store)
    check.type(name, "string", "a name")
    local removed, message = core.remove(self._store, name)
    return removed, message
end

--- The names of the breakers in the file.
---@return string[] names sorted
function Store:names()
    check.self(self, Store)
    return core.names(self._store)
end

return store
