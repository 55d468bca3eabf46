-- Reads the fleet's overrides. An agent first puts back those that it knows and Redis has lost.
-- KEYS: overrides, changes.
-- ARGV: none, to write nothing; or what to announce, and each name with its override and its time.
-- luacheck: read globals unpack KEYS ARGV call peek announce changed_at put_override

local overrides, changes = KEYS[1], KEYS[2]

for i = 2, #ARGV, 3 do
  local name, override, time = unpack(ARGV, i, i + 2)
  if changed_at(overrides, name) < tonumber(time) then
    put_override(overrides, name, override, time)
    announce(changes, ARGV[1])
  end
end

-- One that was written without a time gets the earliest.
for _, name in ipairs(ARGV[1] and call("HKEYS", overrides) or {}) do
  if name:sub(1, 1) ~= "#" and changed_at(overrides, name) == 0 then
    call("HSET", overrides, "#" .. name, 1)
  end
end
return peek("HGETALL", overrides) or {}
