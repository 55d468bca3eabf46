-- A script for wrk, with one thread. Its arguments name locations, which take turns in a shuffled
-- order. After each round it prints "round" and their requests a second, in the arguments' order.

-- luacheck: globals init request wrk

local ffi = require "ffi"

ffi.cdef "int clock_gettime(int clock, long time[2]);"

local CLOCK_MONOTONIC = 1

-- A turn is timed only once the requests of the turn before have drained.
local UNTIMED, TIMED = 96, 512

local time = ffi.new("long[2]")
local texts, order, rates = {}, {}, {}
local turn, sent, began = 1, 0, 0

---@return number
local function seconds()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function end_round()
  print("round " .. table.concat(rates, " "))
  for i = #order, 2, -1 do
    local other = math.random(i)
    order[i], order[other] = order[other], order[i]
  end
end

---@param names string[]
function init(names)
  for i, name in ipairs(names) do
    texts[i], order[i] = wrk.format("GET", "/" .. name), i
  end
end

---@return string
function request()
  sent = sent + 1
  if sent == UNTIMED then
    began = seconds()
  elseif sent == UNTIMED + TIMED then
    rates[order[turn]] = TIMED / (seconds() - began)
    turn, sent = turn % #order + 1, 0
    if turn == 1 then
      end_round()
    end
  end
  return texts[order[turn]]
end
