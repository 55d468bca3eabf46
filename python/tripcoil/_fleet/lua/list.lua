-- The breakers that a host has served lately, and those in a manual state. Writes nothing.
-- KEYS: names, manual.
-- luacheck: read globals KEYS KEEP AHEAD now peek

return {
  peek("ZRANGEBYSCORE", KEYS[1], now - KEEP, now + AHEAD) or {},
  peek("SMEMBERS", KEYS[2]) or {},
}
