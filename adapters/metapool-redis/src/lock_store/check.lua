-- Decides whether this server may have forgotten leases, and seeds the fencing counter.
-- KEYS: state
-- ARGV: the longest lease in ms, the highest token the caller has seen, 1 on its first check
-- Returns the ms until locks may be granted.
local state = KEYS[1]
local time = redis.call('TIME')
local now_us = time[1] * 1e6 + time[2]
local now = math.floor(now_us / 1000)
local info = redis.call('INFO', 'server')
local server = string.match(info, 'run_id:(%x+)')

local known = redis.call('HMGET', state, 'server', 'since', 'opens', 'token', 'floor')
local since, opens = now, 0
if known[1] == server then
  since, opens = math.min(tonumber(known[2]), now), tonumber(known[3]) or 0
elseif not known[1] and ARGV[3] == '1' then
  -- Nobody remembers an earlier state, so only a restart can have lost one. Uptime is in whole
  -- seconds: take the latest start that it allows.
  since = math.min((time[1] - string.match(info, 'uptime_in_seconds:(%-?%d+)') + 1) * 1000, now)
end
opens = math.max(opens, since + ARGV[1])

local floor = math.max(tonumber(known[4]) or 0, tonumber(known[5]) or 0, tonumber(ARGV[2]))
redis.call('HSET', state, 'server', server, 'since', since)
if opens > now then
  redis.call('HSET', state, 'opens', opens, 'floor', floor)
  redis.call('HDEL', state, 'token')
  return opens - now
end
-- The counter starts at the clock and grows more slowly, so the next seed is above all its tokens.
redis.call('HSET', state, 'token', math.max(floor, now_us))
redis.call('HDEL', state, 'opens', 'floor')
return 0
