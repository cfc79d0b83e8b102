-- The head of the scripts that move the line.
-- KEYS: held, line    ARGV: owner, the session's inbox (the channel, a colon and the session)
--
-- `held` is a list of one element, so that a plain LREM releases it, and only for its owner. The
-- element is the owner; with `+` in front once there have been waiters, so that the LREM misses
-- and the release comes here; or with `?` in front while the key is only on offer.
--
-- A member of the line is a session (16 hex digits) and then an owner. Its score is its ticket,
-- or 0 once it has been offered the key.
--
-- Constant arguments are strings, as Redis is slow to format a number.
local held, line, owner = KEYS[1], KEYS[2], ARGV[1]
local OFFER_MS, WATCH_MS, SLACK_MS = '1000', 1300, 5000

-- The time within which every waiting session will ask again. The line's expiry records it, and
-- a line that outlasts it by the slack is dead.
local function horizon()
  return redis.call('PTTL', line) - SLACK_MS
end

-- Offers the free key to the first live waiter. False if there is none ahead of `caller`.
local function offer(caller)
  local channel = string.sub(ARGV[2], 1, -18)
  while true do
    local member = redis.call('ZRANGE', line, '0', '0')[1]
    if not member or member == caller then
      return false
    end
    local session, waiter = string.sub(member, 1, 16), string.sub(member, 17)
    local inbox = channel .. ':' .. session
    local first_offer = redis.call('ZADD', line, 'CH', '0', member) == 1
    if first_offer and redis.call('PUBLISH', inbox, waiter) > 0 then
      redis.call('RPUSH', held, '?' .. waiter)
      redis.call('PEXPIRE', held, OFFER_MS)
      -- The others must look in soon after this offer could lapse. In a line that moves fast, one
      -- message to all of them covers many offers.
      local within = horizon()
      if within < tonumber(OFFER_MS) or within > WATCH_MS then
        redis.call('PEXPIRE', line, WATCH_MS + SLACK_MS)
        redis.call('PUBLISH', channel, WATCH_MS .. ' ' .. held)
      end
      return true
    end
    -- The session is gone, or let an offer lapse. All its waiters go, so that it costs the rest
    -- one offer at most. If it lives, they come back with their tickets.
    for _, other in ipairs(redis.call('ZRANGE', line, '0', '-1')) do
      if string.sub(other, 1, 16) == session then
        redis.call('ZREM', line, other)
      end
    end
    redis.call('PUBLISH', inbox, '')
  end
end

