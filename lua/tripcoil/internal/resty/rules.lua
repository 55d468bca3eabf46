-- The options of tripcoil.resty that say how an HTTP answer counts.

local check = require("tripcoil.internal.check")
local core = require("tripcoil.internal.core")

---@class tripcoil.StatusOptions
---@field statuses integer[]? the statuses that fail, in place of 5xx
---@field ignore_statuses integer[]? the statuses that count as nothing, besides 429
---@field retry_after boolean? whether a 429 or a 503 opens the circuit for as long as it asks

---@class tripcoil.Rules
---@field statuses userdata?
---@field retry_after boolean?

local status_outcome = core.status_outcome

local rules = {}

---@type tripcoil.Rules
rules.DEFAULT = {}

---@param list any
---@param option string
local function check_statuses(list, option)
    if list == nil then
        return
    elseif type(list) ~= "table" or not check.is_list(list) then
        check.fail("%s must be a list, such as { 429, 503 }", option)
    end
    for _, status in ipairs(list) do
        if type(status) ~= "number" then
            check.fail("%s must hold HTTP statuses, not %s", option, check.show(status))
        end
    end
end

---@param options tripcoil.StatusOptions
---@return tripcoil.Rules? none if the options name no rule
function rules.read(options)
    local failing, ignored, retry_after = options.statuses, options.ignore_statuses, options.retry_after
    if retry_after ~= nil then
        check.type(retry_after, "boolean", "retry_after")
    elseif failing == nil and ignored == nil then
        return nil
    end
    check_statuses(failing, "statuses")
    check_statuses(ignored, "ignore_statuses")
    return { statuses = core.statuses(failing, ignored, retry_after), retry_after = retry_after }
end

--- The seconds that an answer asks for. Not positive if it names none, or a past or malformed time.
---@param header fun(name: string): string
---@return number
local function delay_of(header)
    local milliseconds, value = header("retry-after-ms"), header("retry-after")
    if milliseconds:find("^%d+%.?%d*$") then
        return tonumber(milliseconds) / 1000
    elseif value:find("^%d+$") then
        return tonumber(value)
    end
    local moment = ngx.parse_http_time(value)
    -- Against the server's own Date, it does not matter whose clock is wrong.
    return moment and moment - (ngx.parse_http_time(header("date")) or ngx.now()) or 0
end

---@param self tripcoil.Rules
---@param status integer
---@param header (fun(name: string): string)|false the answer's headers, if they can be read
---@return integer outcome
---@return number? delay for which to open the circuit
function rules.judge(self, status, header)
    local delay = self.retry_after and header and core.delay_is_obeyed(self.statuses, status) and delay_of(header)
    if delay and delay > 0 then
        return core.FAILURE, delay
    end
    return (status_outcome(self.statuses, status))
end

return rules
