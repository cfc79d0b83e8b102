-- The head of the scripts that move the line.
-- KEYS: held, line    ARGV: owner, the session's inbox (the channel, a colon and the session)
--
-- `held` is a list of one element, so that a plain LREM releases it, and only for its owner. The
-- element is the owner; with `+` in front once there have been waiters, so that the LREM misses
-- and the release comes here; or with `?` in front while the key is only on offer.
--
-- A member of the line is a session (16 hex digits) and then an owner. Its score is its ticket,
-- or 0 once it has been offered the key.
local held, line = KEYS[1], KEYS[2]
local owner, channel = ARGV[1], string.sub(ARGV[2], 1, -18)
local OFFER_MS = 1000
-- Waiters ask again when they were told to. A line that outlasts that by this much is dead.
local LINE_SLACK_MS = 5000

-- Offers the free key to the first live waiter. False if there is none ahead of `caller`.
local function offer(caller)
  while true do
    local first = redis.call('ZRANGE', line, 0, 0, 'WITHSCORES')
    local member = first[1]
    if not member or member == caller then
      return false
    end
    local session, waiter = string.sub(member, 1, 16), string.sub(member, 17)
    local inbox = channel .. ':' .. session
    if first[2] ~= '0' and redis.call('PUBSUB', 'NUMSUB', inbox)[2] > 0 then
      redis.call('RPUSH', held, '?' .. waiter)
      redis.call('PEXPIRE', held, OFFER_MS)
      redis.call('ZADD', line, 0, member)
      redis.call('PEXPIRE', line, OFFER_MS + LINE_SLACK_MS)
      redis.call('PUBLISH', channel, waiter .. held)
      return true
    end
    -- The session is gone, or let an offer lapse. All its waiters go, so that it costs the rest
    -- one offer at most. If it lives, they come back with their tickets.
    for _, other in ipairs(redis.call('ZRANGE', line, 0, -1)) do
      if string.sub(other, 1, 16) == session then
        redis.call('ZREM', line, other)
      end
    end
    redis.call('PUBLISH', inbox, '')
  end
end

