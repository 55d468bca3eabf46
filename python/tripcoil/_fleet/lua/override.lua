-- Compare-and-set, for one name's override. Returns what it is afterwards.
-- KEYS: overrides, changes. ARGV: the name, the old override, the new one, what to announce.
-- luacheck: read globals KEYS ARGV now call announce changed_at put_override

local overrides, name, old, new = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

local found = call("HGET", overrides, name) or ""
if found ~= old then
  return found
end
put_override(overrides, name, new, math.max(now, changed_at(overrides, name) + 1))
announce(KEYS[2], ARGV[4])
return new
