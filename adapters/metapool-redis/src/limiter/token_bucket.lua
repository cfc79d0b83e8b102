-- State: the tokens, when they were counted, and the rate then. Tokens, unlike a time of arrival,
-- mean the same after a tune.
local tokens, rate = burst, limit / period
if state then
  local counted, at, old_rate = struct.unpack('<ddd', state)
  local elapsed = math.max(0, now - at)
  -- The time before a tune earns at the rate of before the tune.
  local recent = math.min(elapsed, tonumber(ARGV[5]))
  tokens = math.min(burst, counted + (elapsed - recent) * old_rate + recent * rate)
end

local wait = 0
if tokens >= permits then
  tokens = tokens - permits
else
  wait = math.ceil((permits - tokens) * period / limit)
end
keep(struct.pack('<ddd', tokens, now, rate), (burst - tokens) * period / limit)
return {math.floor(tokens), wait}
