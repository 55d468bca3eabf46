-- A Redis cache that is skipped while Redis is down or slow. Require it in init_by_lua.

local redis = require("resty.redis")
local resty = require("tripcoil.resty")
local tripcoil = require("tripcoil")

---@param host string
---@param port integer
---@param path string that of the store, which the master opens for its workers
---@return fun(key: string): string?, string? get gives nil on a miss, and also an error on an outage
return function(host, port, path)
    local store = tripcoil.store(path)
    return function(key)
        local client = resty.guard(redis:new(), { store = store })
        client:set_timeout(500)
        local connected, refused = client:connect(host, port)
        if not connected then
            return nil, refused
        end

        local value, err = client:get(key)
        if value ~= nil then
            client:set_keepalive()
        end
        return value ~= ngx.null and value or nil, err
    end
end
