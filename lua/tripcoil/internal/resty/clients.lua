-- What `resty.guard` knows of each client library: which methods reach a server, and what their errors mean.

local core = require("tripcoil.internal.core")

local SUCCESS, FAILURE, IGNORED = core.SUCCESS, core.FAILURE, core.IGNORED

--- How a method is guarded.
---   "call"     a call
---   "connect"  a call that proves nothing when it works, since a frozen server still accepts connections
---   "wait"     waits on purpose, so it can be rejected, but counts as nothing
---   "setup"    a call that is never rejected, as that would leave the connection half prepared. It proves
---              nothing when it works, since a server that refuses every read still takes it
---   "release"  gives up the connection
---@alias tripcoil.MethodRole "call"|"connect"|"wait"|"setup"|"release"

---@class tripcoil.ClientLibrary
---@field name string that of its breakers' group, unless another is given
---@field marker string a method that no other library has
---@field role fun(class: table, method: string): tripcoil.MethodRole? none if it reaches no server
---@field server fun(method: string, ...: any): string? the one that a method names, if it does
---@field reply (fun(err: string): integer?)? the outcome of an error that the server sent
---@field error_place (fun(method: string, ...: any): integer)? among the results, unless it is the second

---@param words string
---@param value any
---@param into table?
---@return table
local function each(words, value, into)
    into = into or {}
    for word in words:gmatch("%S+") do
        into[word] = value
    end
    return into
end

---@param method string
---@param host any
---@param port any
---@return string?
local function host_and_port(method, host, port)
    if method == "connect" then
        return tostring(host) .. (tonumber(port) and ":" .. port or "")
    end
end

local DEFAULT_PORTS = { http = 80, https = 443 }

---@param scheme any
---@param host any
---@param port any
---@return string
local function origin(scheme, host, port)
    local shown_port = tonumber(port) ~= DEFAULT_PORTS[scheme] and port
    return (scheme and scheme .. "://" or "") .. host_and_port("connect", tostring(host):lower(), shown_port)
end

local HTTP_ROLES = each("request request_uri", "call", each("close set_keepalive", "release"))
each("connect ssl_handshake request_pipeline", "connect", HTTP_ROLES)

---@type tripcoil.ClientLibrary
local http = { name = "http", marker = "request_uri" }

function http.role(_, method)
    return HTTP_ROLES[method]
end

function http.server(method, target, port)
    if method == "request_uri" then
        local scheme, authority = tostring(target):match("^(%a*):?//([^/?#]*)")
        local address = authority and authority:match("[^@]*$") or ""
        local host, named_port = address:match("^(.*):(%d+)$")
        return origin(scheme ~= "" and scheme or "http", host or address, named_port)
    elseif method == "connect" and type(target) == "table" then
        return origin(target.scheme, target.host, target.port)
    end
    return host_and_port(method, target, port)
end

local REDIS_ROLES = each("close set_keepalive", "release", { connect = "connect" })
each("auth client hello readonly select", "setup", REDIS_ROLES)
each("blmove blmovem blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin wait waitaof", "wait", REDIS_ROLES)
each("monitor psubscribe read_reply ssubscribe subscribe xread xreadgroup", "wait", REDIS_ROLES)
each("new add_commands array_to_hash register_module_prefix", false, REDIS_ROLES)
each("get_reused_times set_timeout set_timeouts", false, REDIS_ROLES)

--- A server that refuses writes and serves reads is not down, but has not shown that it is well.
local REDIS_REPLIES = each("BUSY CLUSTERDOWN LOADING MASTERDOWN", FAILURE, each("MISCONF NOREPLICAS OOM", IGNORED))

---@type tripcoil.ClientLibrary
local redis = { name = "redis", marker = "array_to_hash", server = host_and_port }

--- Any other name is a command, unless it is a module's prefix, which only returns its client.
function redis.role(class, method)
    if REDIS_ROLES[method] ~= nil then
        return REDIS_ROLES[method] or nil
    end
    local unconnected = {}
    return select(2, pcall(class[method], unconnected)) ~= unconnected and "call" or nil
end

function redis.reply(err)
    local code = err:match("^failed to [%a ]+%d*: (.*)") or err
    if code:find("^ERR max number of clients") then
        return FAILURE
    end
    code = not code:find("could not be resolved") and code:match("^%u%u[%u_]*")
    return code and (REDIS_REPLIES[code] or SUCCESS) or nil
end

local MEMCACHED_ROLES = each("close quit set_keepalive", "release", each("connect sslhandshake", "connect"))
each("add append cas decr delete flush_all get gets incr prepend replace set", "call", MEMCACHED_ROLES)
each("stats touch verbosity version init_pipeline cancel_pipeline commit_pipeline", "call", MEMCACHED_ROLES)

local MEMCACHED_REPLIES = each("CLIENT_ERROR ERROR EXISTS NOT_FOUND NOT_STORED", SUCCESS)
local MEMCACHED_ERROR_PLACES = { get = 3, gets = 4 }

---@type tripcoil.ClientLibrary
local memcached = { name = "memcached", marker = "flush_all", server = host_and_port }

function memcached.role(_, method)
    return MEMCACHED_ROLES[method]
end

function memcached.reply(err)
    if err:find("^SERVER_ERROR out of memory") or err:find("^SERVER_ERROR object too large") then
        return IGNORED
    end
    return not err:find("Too many open connections") and MEMCACHED_REPLIES[err:match("^[%u_]+")] or nil
end

function memcached.error_place(method, key)
    return type(key) ~= "table" and MEMCACHED_ERROR_PLACES[method] or 2
end

--- Redis comes first, since it makes a method of any name that it is asked for.
return { redis, memcached, http }
