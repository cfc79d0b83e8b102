-- Gives up the owner's lock, offer or place in line. Returns 1 if it had the lock.
local holder = redis.call('GET', held)
if holder == owner then
  redis.call('DEL', held)
  if redis.call('EXISTS', line) == 1 then
    offer()
  end
  return 1
end

redis.call('ZREM', line, ARGV[2] .. owner)
if not holder or holder == '?' .. owner then
  redis.call('DEL', held)
  offer()
end
return 0
