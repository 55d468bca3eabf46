-- Asks the server at the given URL for a price, until the breaker has opened and closed again.

local http = require "socket.http"
local socket = require "socket"
local tripcoil = require "tripcoil"

io.stdout:setvbuf("line")
local prices = tripcoil.new("prices", { failure_threshold = 3, cooldown = 0.5 })

---@return string? body
---@return string? err
local function fetch()
  local body, status = http.request(arg[1])
  if status ~= 200 then
    return nil, "HTTP " .. status
  end
  return body
end

---@return string
local function cached()
  return "cached price (fallback: the server was not called)"
end

local price = prices:wrap(fetch, { fallback = cached })

for _ = 1, 50 do
  local body, err = price()
  print(body or "failed: " .. err)
  if prices:stats().opened > 0 and prices:state() == "closed" then
    break
  end
  socket.sleep(0.15)
end
