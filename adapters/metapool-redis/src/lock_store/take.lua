-- Grants a key that is free and has no line. It comes first in the acquire script, since most
-- calls need no more.
if redis.call('EXISTS', KEYS[1], KEYS[2]) == 0 then
  local token = redis.call('HINCRBY', KEYS[3], 'token', '1')
  if token > 1 then
    redis.call('RPUSH', KEYS[1], ARGV[1])
    redis.call('PEXPIRE', KEYS[1], ARGV[3])
    return token
  end
  -- There was no counter, which is how a closed store looks.
  redis.call('HDEL', KEYS[3], 'token')
end

