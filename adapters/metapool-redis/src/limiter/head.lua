-- The head of every rate limit script. Times are in microseconds of the server's clock.
-- KEYS: the key's state
-- ARGV: permits (0 only looks), limit, period, burst,
-- and for how long the caller has had this quota
-- Returns {permits left, time until the same call could succeed, or 0 if it did}.
local key = KEYS[1]
local permits, limit = tonumber(ARGV[1]), tonumber(ARGV[2])
local period, burst = tonumber(ARGV[3]), tonumber(ARGV[4])
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local state = redis.call('GET', key)

-- Keeps `value` for as long as it matters. Refusals come here too, which repairs a key that has
-- lost its expiry, and corrects one that was set before a tune.
local function keep(value, lasts)
  if lasts > 0 then
    redis.call('SET', key, value, 'PX', math.ceil(lasts / 1000) + 1)
  elseif state then
    redis.call('DEL', key)
  end
end

