-- The time to give the core.

local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")

local NOW = core.NOW

--- Raises unless a user's clock gives a finite number.
---@param clock (fun(): number)|false
---@return number
return function(clock)
    if not clock then
        return NOW
    end
    local now = clock()
    if type(now) ~= "number" or now - now ~= 0 then
        check.fail("clock must return seconds, not %s", check.show(now))
    end
    return now
end
