-- Makes a call through the breaker with no settings that Python left in the given store.

local tripcoil = require "tripcoil"

local breaker = assert(tripcoil.store(arg[1]):get("api"))
assert(breaker:call(os.time))

local interpreter = rawget(_G, "jit") and "LuaJIT" or _VERSION
print(("  %-8s made good call number %d through it"):format(interpreter, breaker:stats().successes))
