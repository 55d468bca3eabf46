-- Prints each case's name, a tab, and its nanoseconds a call. The argument is a folder for a store.

local tripcoil = require "tripcoil"

local ROUNDS, CALLS = 31, 300000

---@param value integer
---@return integer
local function work(value)
  return value
end

---@param ok boolean
---@return any ...
local function finish(ok, ...)
  if not ok then
    error((...), 0)
  end
  return ...
end

-- The least that a wrapper must do to see errors and pass every result on.
local plain = {}

---@param fn function
---@return any ...
function plain.call(_, fn, ...)
  return finish(pcall(fn, ...))
end

-- Each case gets a loop of its own, since LuaJIT compiles a loop for the calls it first sees.
---@param body string
---@param guard table?
---@return fun(): number
local function timed(body, guard)
  return assert(load([[
    local guard, work, calls = ...
    return function()
      local began, sum = os.clock(), 0
      for i = 1, calls do sum = sum + ]] .. body .. [[ end
      assert(sum > 0)
      return (os.clock() - began) * 1e9 / calls
    end]]))(guard, work, CALLS)
end

local store = arg[1] .. "/" .. _VERSION
local cases = {
  bare = timed("work(i)"),
  pcall = timed("guard:call(work, i)", plain),
  private = timed("guard:call(work, i)", tripcoil.new("private")),
  shared = timed("guard:call(work, i)", tripcoil.new("shared", { store = store })),
}

local samples = {}
for round = 1, ROUNDS do
  for name, case in pairs(cases) do
    samples[name] = samples[name] or {}
    samples[name][round] = case()
  end
end
for name, times in pairs(samples) do
  table.sort(times)
  print(("%s\t%.2f"):format(name, times[math.ceil(ROUNDS / 2)]))
end
