-- Gives up the owner's lock, offer or place in line. Returns 1 if it had the lock.
local holder = redis.call('LINDEX', held, '0')
if holder == '+' .. owner or holder == owner then
  redis.call('DEL', held)
  offer()
  return 1
end

redis.call('ZREM', line, string.sub(ARGV[2], -16) .. owner)
if not holder or holder == '?' .. owner then
  redis.call('DEL', held)
  offer()
end
return 0
