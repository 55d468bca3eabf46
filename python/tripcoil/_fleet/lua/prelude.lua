-- Goes before each of the other scripts. Times are milliseconds on Redis's clock.
-- luacheck: read globals redis, ignore 211 231

local KEEP = 600000 -- how long a key outlives its last use
local AHEAD = 3600000 -- a score further ahead than this is garbage

local healed = 0

--- Runs a command. Gives nil if its key holds the wrong type, and raises any other error with the
--- command's name, which Redis leaves out of an ACL's refusal.
---@param command string
---@return any
local function peek(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) ~= "table" or not reply.err then
    return reply
  end
  if not reply.err:find("WRONGTYPE", 1, true) then
    error(redis.error_reply(reply.err .. " (" .. command .. ")"))
  end
end

--- Runs a command, first deleting its key if that holds the wrong type.
---@param command string
---@param key string
---@return any
local function call(command, key, ...)
  local reply = peek(command, key, ...)
  if reply ~= nil then
    return reply
  end
  healed = healed + 1
  peek("DEL", key)
  return peek(command, key, ...)
end

local clock = peek("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

--- Tells every agent to read a breaker's state. Scores only rise, so each can serve as a cursor.
---@param changes string
---@param name string
local function announce(changes, name)
  local top = call("ZREVRANGEBYSCORE", changes, now + AHEAD, 0, "WITHSCORES", "LIMIT", 0, 1)[2]
  call("ZADD", changes, math.max(now, (tonumber(top) or 0) + 1), name)
  call("ZREMRANGEBYSCORE", changes, "-inf", now - KEEP)
  call("PEXPIRE", changes, KEEP)
end

--- When a name's override was last set or unset. It is in the same hash, so both are lost together.
---@param overrides string
---@param name string
---@return number time 0 if it is not known
local function changed_at(overrides, name)
  local time = call("HGET", overrides, "#" .. name) or ""
  return #time <= 14 and tonumber(time:match("^%d+$") or 0) or 0
end

--- The time stays when the override is empty, so that no host puts back one that was unset.
---@param overrides string
---@param name string
---@param override string
---@param time number|string
local function put_override(overrides, name, override, time)
  call("HSET", overrides, "#" .. name, time)
  if override == "" then
    call("HDEL", overrides, name)
  else
    call("HSET", overrides, name, override)
  end
end
