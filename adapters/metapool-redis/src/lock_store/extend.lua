-- Lengthens the owner's lease, and never shortens it. Returns 1 if it has the lock.
-- KEYS: held    ARGV: owner, lease in ms
local holder = redis.call('LINDEX', KEYS[1], '0')
if holder ~= ARGV[1] and holder ~= '+' .. ARGV[1] then
  return 0
end
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
return 1
