-- Compare-and-set, for several breakers. Returns each one's record afterwards.
-- KEYS: changes, manual; each state.
-- ARGV: a deadline; for each state, the name, the old record, the new one, how long it is needed
-- (-1 for a manual state, which never expires), and whether to announce it.
-- luacheck: read globals unpack KEYS ARGV KEEP now call announce

local changes, manual = KEYS[1], KEYS[2]
local in_time = now <= tonumber(ARGV[1])

local records = {}
for i = 1, #KEYS - 2 do
  local state = KEYS[2 + i]
  local name, old, new, kept_for, loud = unpack(ARGV, 5 * i - 3, 5 * i + 1)
  records[i] = call("GET", state) or ""
  if in_time and records[i] == old then
    records[i] = new
    if new == "" then
      call("DEL", state)
    elseif kept_for == "-1" then
      call("SET", state, new)
    else
      call("SET", state, new, "PX", KEEP + kept_for)
    end
    if loud == "1" then
      call(kept_for == "-1" and "SADD" or "SREM", manual, name)
      announce(changes, name)
    end
  end
end
return records
