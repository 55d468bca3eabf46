-- A Redis cache that is skipped while Redis is down or slow. Require it in init_by_lua.

local redis = require("resty.redis")
local tripcoil = require("tripcoil")

---@param host string
---@param port integer
---@param store string the path of the store
---@return fun(key: string): string?, string? get gives nil on a miss, and also an error on an outage
return function(host, port, store)
    local breaker = tripcoil.new("redis", { store = store, failure_threshold = 5, cooldown = 5 })

    ---@param call tripcoil.Permit
    ---@param key string
    local function get(call, key)
        local client = redis:new()
        client:set_timeout(500)
        local connected, refused = client:connect(host, port)
        if not connected then
            return nil, refused
        end

        local value, err = client:get(key)
        if value == nil then
            return nil, err
        end
        client:set_keepalive()

        -- false is an error reply, such as WRONGTYPE: Redis is well, and the mistake is ours.
        if value == false then
            call:succeed()
            return nil, err
        end
        return value ~= ngx.null and value or nil
    end

    return function(key)
        return breaker:track(get, key)
    end
end
