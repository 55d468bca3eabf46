-- What nginx's variables tell of a request's exchanges. An exchange is all that one `proxy_pass` does:
-- resolving a name, each try, and the last try's body. After an internal redirect another may follow.
--
-- $upstream_status and its kin have a value for each try, as in "502, 200 : 404", where a colon begins
-- an exchange. Headers and trailers can be read only for the latest exchange.

local get_last_failure, var = require("ngx.balancer").get_last_failure, ngx.var

---@class tripcoil.Exchange
---@field status integer? of its last try; none if that was cut short, or there was no try
---@field try integer? the place of that try among all the request's; none if a name did not resolve

local exchange = {}

--- Lists the running request's exchanges.
---@param in_balancer boolean? leaves out a retry that is only starting
---@return tripcoil.Exchange[]
function exchange.list(in_balancer)
    local list, text, tries = {}, var.upstream_status, 0
    if not text then
        return list
    elseif in_balancer then
        -- nginx shows a try that has no peer yet as a colon.
        text = text:gsub("(%d) : $", "%1")
    end
    -- An exchange without a try shows as "-, " before the next one's, or as nothing at the end.
    for part in (text:gsub("%-, ", "?:") .. ":"):gmatch("([^:]*):") do
        local last
        for value in part:gmatch("[^ ,]+") do
            last, tries = value, tries + 1
        end
        list[#list + 1] = { status = tonumber(last), try = last and last ~= "?" and tries or nil }
    end
    return list
end

--- One try's part of a variable such as $upstream_header_time, unless that is "-".
---@param name string
---@param try integer
---@return number?
local function value_of(name, try)
    for value in var[name]:gmatch("[^ ,:]+") do
        try = try - 1
        if try == 0 then
            return tonumber(value)
        end
    end
end

--- Whether the status is the upstream's, and not nginx's word for a lost connection or a timeout.
---@param self tripcoil.Exchange
---@return boolean
function exchange.was_answered(self)
    return self.status ~= 502 and self.status ~= 504 or value_of("upstream_header_time", self.try) ~= nil
end

--- Whether its last try ended as one on a kept connection does that the upstream has closed: it
--- connected in no time, and lost the connection before a byte of an answer.
---@param self tripcoil.Exchange
---@return boolean
function exchange.was_dropped(self)
    return self.status == 502
        and value_of("upstream_connect_time", self.try) == 0
        and value_of("upstream_bytes_received", self.try) == 0
end

--- Whether the request has reached a `proxy_pass`. The list does not show that until a first try.
--- Outside the balancer ngx.balancer refuses either way, and says which it is.
---@return boolean
function exchange.has_begun()
    return select(3, get_last_failure()) ~= "no upstream found"
end

--- For a request with an empty list: whether its name did not resolve.
---@return boolean
function exchange.did_not_resolve()
    return ngx.status == 502 and exchange.has_begun() and var.upstream_cache_status ~= "HIT"
end

--- A header of the latest answer, or an empty string.
---@param name string
---@return string
function exchange.header(name)
    return var["upstream_http_" .. name:gsub("-", "_")] or ""
end

--- Whether the latest answer, which has this status, is the one that the request passes on.
---@param status integer
---@return boolean
function exchange.is_relayed(status)
    return ngx.status == status and not var.upstream_http_x_accel_redirect
end

--- The bytes that the latest answer has declared, and nginx has not read. None without a length.
---@return number?
function exchange.missing_bytes()
    local length = tonumber(var.upstream_http_content_length)
    return length and length - tonumber(var.upstream_response_length:match("%d+$"))
end

--- In a body filter that has not got the last chunk: whether nginx has finished with the upstream,
--- and sends the empty flush that stands in for the last chunk of a body that was cut.
---@return boolean
function exchange.flushes_cut_body()
    return tonumber(var.upstream_response_time:sub(-1)) ~= nil and ngx.arg[1] == ""
end

return exchange
