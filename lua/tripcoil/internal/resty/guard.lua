-- Guards a cosocket client in place, by giving it a class whose methods ask a breaker first.

local check = require("tripcoil.internal.check")
local clients = require("tripcoil.internal.resty.clients")
local core = require("tripcoil.internal.core")
local new_group = require("tripcoil.internal.group")
local outcome = require("tripcoil.internal.outcome")
local request = require("tripcoil.internal.request")
local rules = require("tripcoil.internal.resty.rules")
local unrefusable = require("tripcoil.internal.permit").unrefusable

local SUCCESS, FAILURE, IGNORED = core.SUCCESS, core.FAILURE, core.IGNORED

---@class tripcoil.GuardOptions: tripcoil.GroupSettings, tripcoil.StatusOptions
---@field name string? the group's; "http", "redis" or "memcached" unless given

--- What a guard knows of one client object.
---@class tripcoil.ClientState
---@field library tripcoil.ClientLibrary
---@field group tripcoil.Group
---@field rules tripcoil.Rules
---@field ignore any[]|false
---@field server string? the key of the last that it named
---@field connected boolean? whether a command can reach that
---@field from_pool boolean? whether its connection was kept, and has not answered since
---@field inside thread|false|nil the coroutine in a guarded method, whose own use of the client is part of that
---@field in_transaction boolean?
---@field pipeline tripcoil.MethodRole? while commands are queued: how their commit will be guarded
---@field reading tripcoil.Permit? that of a response whose body has not been read
---@field source_failed boolean? whether the function that gives a request's body has

--- These apply to one client, and the rest to the group.
local CLIENT_OPTIONS = { name = true, ignore = true, statuses = true, ignore_statuses = true, retry_after = true }
local GROUPS_MAX, SERVER_BYTES_MAX = 1000, 200

--- What the libraries and ngx_lua say of their caller's mistakes and limits.
local OWN_ERRORS = {
    "bad uri",
    "bad ssl_client",
    "Cannot pipeline",
    "no pipeline",
    "no resolver",
    "not initialized",
    "not subscribed",
    "Request body is a function",
    "'scheme' is required",
    "schemaless URIs",
    "socket busy",
    "subscribed state",
    "too many waiting connect operations",
    "Unable to generate a useful Host",
}
local CLOSED_ERRORS = { "closed", "connection reset", "broken pipe" }
local TRANSACTION = { multi = true, watch = true, exec = false, discard = false, unwatch = false }

---@type table<string, tripcoil.Group>
local groups, group_count = {}, 0

---@param name string
---@param options table
---@return tripcoil.Group
local function group_for(name, options)
    local settings, parts = {}, {}
    for setting, value in pairs(options) do
        if setting == "errors" or setting == "is_failure" then
            check.fail("guard knows the client's errors, and takes no %s; use statuses or ignore", setting)
        elseif not CLIENT_OPTIONS[setting] then
            settings[setting], parts[#parts + 1] = value, ("%s=%s %q"):format(setting, type(value), tostring(value))
        end
    end
    table.sort(parts)
    local key = ("%q %s"):format(name, table.concat(parts, " "))
    if not groups[key] then
        if group_count == GROUPS_MAX then
            check.fail("guard has been given %d different names and settings; keep them constant", GROUPS_MAX)
        end
        groups[key], group_count = new_group(name, settings), group_count + 1
    end
    return groups[key]
end

---@param state tripcoil.ClientState
---@param err any
---@return integer outcome
local function judge_error(state, err)
    local reply = type(err) == "string" and state.library.reply and state.library.reply(err)
    local verdict = reply or FAILURE
    if state.source_failed or not reply and outcome.matches(OWN_ERRORS, err) then
        return IGNORED
    elseif not reply then
        -- A connection that died while idle, or that failed earlier, says nothing of the server now.
        local was_dead = (state.from_pool or not state.connected) and outcome.matches(CLOSED_ERRORS, err)
        verdict, state.connected, state.in_transaction = was_dead and IGNORED or FAILURE, false, false
    end
    local judged, ignored = pcall(outcome.matches, state.ignore or {}, err)
    return verdict == FAILURE and judged and ignored and IGNORED or verdict
end

--- Times a call to its headers, and records it when its body ends.
---@param state tripcoil.ClientState
---@param permit tripcoil.Permit
---@param response table
local function follow_body(state, permit, response)
    local read = response.body_reader
    state.reading = permit
    request.entrust(permit._holder, nil)
    permit:_answered()
    function response.body_reader(...)
        local chunk, err, partial = read(...)
        if err then
            permit:_settle(judge_error(state, err), err)
        elseif not chunk then
            permit:_settle(SUCCESS)
        end
        return chunk, err, partial
    end
end

---@param state tripcoil.ClientState
---@param permit tripcoil.Permit
---@param response table
local function judge_response(state, permit, response)
    local verdict, delay = rules.judge(state.rules, response.status, function(name)
        local value = response.headers[name]
        return type(value) == "string" and value or ""
    end)
    if verdict == SUCCESS and response.has_body and not response.body then
        return follow_body(state, permit, response)
    end
    permit:_settle(verdict, verdict == FAILURE and response.status or nil, delay)
end

--- Records what `pcall` returned of a method, and passes it on.
---@param state tripcoil.ClientState
---@param permit tripcoil.Permit
---@param role tripcoil.MethodRole
---@param place integer of the error among the results
---@param ok boolean
---@param ... any
---@return any ...
local function finish(state, permit, role, place, ok, ...)
    local result, err = ..., (select(place, ...))
    if type(result) == "table" and type(rawget(result, 1)) == "table" and result[1][1] == false then
        -- A Redis that serves nothing refuses a pipeline's first command too.
        result, err = false, result[1][2]
    end
    local verdict = ok and not result and err ~= nil and judge_error(state, err)
    state.inside, state.source_failed = false, false
    if role ~= "connect" then
        state.from_pool = false
    end
    if ok and outcome.response_status(result) then
        judge_response(state, permit, result)
    else
        verdict = verdict or ok and SUCCESS or IGNORED
        local proves = role ~= "connect" and role ~= "setup"
        permit:_settle(verdict == SUCCESS and not proves and IGNORED or verdict, verdict == FAILURE and err or nil)
    end
    if not ok then
        error((...), 0)
    end
    return ...
end

--- Notes a new connection, also one that `request_uri` makes.
---@param client table
---@param state tripcoil.ClientState
---@param ... any what `connect` returned
---@return any ...
local function note_connection(client, state, ...)
    state.from_pool = ... and (client:get_reused_times() or 0) > 0
    return ...
end

--- A request whose body's source may fail, which lua-resty-http reports as it does a lost connection.
---@param state tripcoil.ClientState
---@param params any
---@return any
local function noting_source(state, params)
    if type(params) ~= "table" or type(params.body) ~= "function" then
        return params
    end
    local copy = require("table.clone")(params)
    function copy.body()
        local chunk, err, partial = params.body()
        state.source_failed = not chunk and err ~= nil
        return chunk, err, partial
    end
    return copy
end

--- What a method does given the client's state, which it brings up to date.
---@param state tripcoil.ClientState
---@param name string
---@param role tripcoil.MethodRole
---@return tripcoil.MethodRole? none if it reaches no server
local function role_now(state, name, role)
    local pipeline = state.pipeline
    if name == "init_pipeline" or name == "cancel_pipeline" then
        state.pipeline = name == "init_pipeline" and "call" or nil
        return nil
    elseif name == "commit_pipeline" then
        role, state.pipeline = pipeline, nil
    elseif role == "release" or name == "connect" then
        state.connected, state.in_transaction = role ~= "release", false
        return role ~= "release" and role or nil
    elseif pipeline then
        state.pipeline = (role == "wait" or pipeline == "call") and role or pipeline
        return nil
    end
    return role == "call" and state.in_transaction and "setup" or role
end

---@param library tripcoil.ClientLibrary
---@param name string
---@param role tripcoil.MethodRole
---@param method function
---@return function
local function guarded(library, name, role, method)
    local function run(client, state, ...)
        if name == "connect" then
            return note_connection(client, state, method(client, ...))
        elseif name == "request" then
            local response, err = method(client, noting_source(state, ...))
            state.from_pool = state.from_pool and not response
            return response, err
        end
        return method(client, ...)
    end

    return function(client, ...)
        local state = client._tripcoil
        if state.inside == coroutine.running() then
            return run(client, state, ...)
        elseif state.reading then
            state.reading:_settle(SUCCESS)
            state.reading = nil
        end
        local now, server = role_now(state, name, role), library.server(name, ...)
        if server then
            state.server, state.connected = server:sub(1, SERVER_BYTES_MAX):gsub("[^!-~]", "?"), true
            state.from_pool = false
        end
        if not (now and state.server) then
            return method(client, ...)
        end

        local place = library.error_place and library.error_place(name, ...) or 2
        local breaker = state.group:get(state.server)
        local permit, err, retry_after = (now == "setup" and unrefusable or breaker.acquire)(breaker)
        if not permit then
            state.connected = state.connected and not server
            if name == "commit_pipeline" then
                client:cancel_pipeline()
            end
            return unpack({ [place] = err, [place + 1] = retry_after }, 1, place + 1)
        elseif now == "wait" then
            permit:_settle(IGNORED)
        end
        if TRANSACTION[name] ~= nil then
            state.in_transaction = TRANSACTION[name]
        end
        state.inside = coroutine.running()
        request.entrust(permit._holder, state.inside)
        return finish(state, permit, role, place, pcall(run, client, state, ...))
    end
end

--- The metatable of guarded clients and their library, by the library's own class.
---@type table<table, { __index: table, library: tripcoil.ClientLibrary }>
local metatables = {}

---@param class any
---@return table?
local function metatable_for(class)
    for _, library in ipairs(type(class) == "table" and not metatables[class] and clients or {}) do
        if rawget(class, library.marker) then
            local function find_method(methods, name)
                local method = class[name]
                local role = type(method) == "function" and not name:find("^_") and library.role(class, name)
                methods[name] = role and guarded(library, name, role, method) or nil
                return rawget(methods, name) or method
            end
            metatables[class] = { __index = setmetatable({}, { __index = find_method }), library = library }
            break
        end
    end
    return metatables[class]
end

---@param client any
---@param options tripcoil.GuardOptions?
---@return table client
---@return tripcoil.Group
return function(client, options)
    local own = type(client) == "table" and getmetatable(client)
    if own and rawget(client, "_tripcoil") then
        check.fail("this client is guarded already")
    end
    local metatable = type(own) == "table" and metatable_for(own.__index)
    if not metatable then
        local wanted = "what new() gives in lua-resty-http, lua-resty-redis or lua-resty-memcached"
        check.fail("guard takes %s, not %s", wanted, check.show(client))
    elseif client:get_reused_times() then
        check.fail("guard a client before it connects, or it cannot tell the server")
    end
    options = check.given(options)
    options = options == nil and {} or options
    check.type(options, "table", "settings")
    local library, by = metatable.library, rules.read(options)
    if by and library.name ~= "http" then
        check.fail("statuses, ignore_statuses and retry_after are for HTTP, not for %s", library.name)
    end
    local name = options.name == nil and library.name or options.name
    check.type(name, "string", "name")
    local ignore, group = outcome.filter("ignore", options.ignore), group_for(name, options)
    client._tripcoil = { library = library, group = group, rules = by or rules.DEFAULT, ignore = ignore }
    return setmetatable(client, metatable), group
end
