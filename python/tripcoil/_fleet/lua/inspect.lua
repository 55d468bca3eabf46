-- All that an operator sees of one breaker. Writes nothing.
-- KEYS: names, hosts, state, window. ARGV: the name.
-- luacheck: read globals KEYS ARGV KEEP AHEAD now peek

return {
  now,
  (tonumber(peek("ZSCORE", KEYS[1], ARGV[1]) or "") or 0) > now - KEEP and 1 or 0,
  peek("GET", KEYS[3]) or "",
  peek("HGETALL", KEYS[4]) or {},
  peek("ZRANGEBYSCORE", KEYS[2], now, now + AHEAD) or {},
}
