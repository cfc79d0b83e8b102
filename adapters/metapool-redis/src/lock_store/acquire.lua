-- Grants the key, or puts the caller in line.
-- More KEYS: state    More ARGV: lease in ms, ticket (0 for a new one; absent to stay out of line)
-- Returns the fencing token, negated if a release will need its script; or nil if the state needs
-- a check; or {ms until it is worth asking again, ticket, was in line, recovering}.
local state, lease, ticket = KEYS[3], ARGV[3], ARGV[4]

local closed_for = 0
if redis.call('HEXISTS', state, 'token') == 0 then
  local time = redis.call('TIME')
  closed_for = (redis.call('HGET', state, 'opens') or 0) - time[1] * 1000 - math.floor(time[2] / 1000)
  if closed_for <= 0 then
    return nil
  end
end

local member = string.sub(ARGV[2], -16) .. owner
local holder = redis.call('LINDEX', held, '0')
local repeated = holder == owner or holder == '+' .. owner
local mine = closed_for == 0 and (repeated or holder == '?' .. owner)
local was_in_line = 0
if ticket and not mine then
  if ticket == '0' then
    local time = redis.call('TIME')
    ticket = time[1] .. string.sub('00000' .. time[2], -6)
  end
  was_in_line = 1 - redis.call('ZADD', line, ticket, member)
  if holder and #holder == #owner then
    redis.call('LSET', held, '0', '+' .. holder)
  end
end

if mine or (closed_for == 0 and not holder and not offer(member)) then
  local token = redis.call('HINCRBY', state, 'token', '1')
  if holder then
    redis.call('LSET', held, '0', '+' .. owner)
  else
    redis.call('RPUSH', held, '+' .. owner)
  end
  -- A repeat that arrives late must not shorten a lease that has been extended since.
  if not repeated or redis.call('PTTL', held) < tonumber(lease) then
    redis.call('PEXPIRE', held, lease)
  end
  redis.call('ZREM', line, member)
  return -token
end

local wait = closed_for
if wait == 0 then
  wait = redis.call('PTTL', held)
  if wait < 0 then
    -- Someone took the expiry off, and the key would be held for ever.
    wait = tonumber(lease)
    redis.call('PEXPIRE', held, lease)
  end
end
if ticket then
  -- Keep to the horizon that the others have, unless it is about to be reached.
  local within = horizon()
  if closed_for == 0 and within > 250 then
    wait = math.min(wait, within)
  elseif wait > within then
    redis.call('PEXPIRE', line, wait + SLACK_MS)
  end
end
return {wait + 1, tonumber(ticket) or 0, was_in_line, closed_for > 0 and 1 or 0}
