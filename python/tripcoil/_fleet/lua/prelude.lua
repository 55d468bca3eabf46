-- Goes before each of the other scripts. Times are milliseconds on Redis's clock.
-- luacheck: read globals redis, ignore 211 231

local KEEP = 600000 -- how long a key outlives its last use
local AHEAD = 3600000 -- a score further ahead than this is garbage

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local healed = 0

---@param reply any
---@return boolean
local function wrong_type(reply)
  if type(reply) ~= "table" or not reply.err then
    return false
  end
  if not reply.err:find("WRONGTYPE", 1, true) then
    error(reply)
  end
  return true
end

--- Runs a command, first deleting its key if that holds the wrong type.
---@param command string
---@param key string
---@return any
local function call(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if not wrong_type(reply) then
    return reply
  end
  healed = healed + 1
  redis.call("DEL", key)
  return redis.call(command, key, ...)
end

--- Reads without changing anything: a key of the wrong type gives nil.
---@return any
local function peek(...)
  local reply = redis.pcall(...)
  return not wrong_type(reply) and reply or nil
end

--- Tells every agent to read a breaker's state. Scores only rise, so each can serve as a cursor.
---@param changes string
---@param name string
local function announce(changes, name)
  local top = call("ZREVRANGEBYSCORE", changes, now + AHEAD, 0, "WITHSCORES", "LIMIT", 0, 1)[2]
  redis.call("ZADD", changes, math.max(now, (tonumber(top) or 0) + 1), name)
  redis.call("ZREMRANGEBYSCORE", changes, "-inf", now - KEEP)
  redis.call("PEXPIRE", changes, KEEP)
end
