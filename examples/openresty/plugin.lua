-- A breaker in a plugin of Kong or APISIX, whose code runs in the access and log phases. A permit
-- that is left unrecorded counts as nothing, or as a hang if its client gave up late.

local resty = require("tripcoil.resty")
local breaker = require("tripcoil").breaker("upstream")

local plugin = {}

function plugin.access()
    local permit, _, retry_after = breaker:acquire()
    if not permit then
        return resty.reject(retry_after)
    end
    ngx.ctx.permit = permit
end

function plugin.log()
    local status = tonumber((ngx.var.upstream_status or ""):match("%d+$"))
    if ngx.ctx.permit and status then
        ngx.ctx.permit:record({ status = status, headers = {} })
    end
end

return plugin
