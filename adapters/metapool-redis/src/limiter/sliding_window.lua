-- State: the permits spent, then a log of (permits, time), oldest first. Grants within the same
-- hundredth of a period share an entry, timed by the last of them. So the log stays short whatever
-- the limit, and a permit comes back at most 1% late and never early.
local ENTRY = 16
local spent, log = 0, ''
if state then
  spent = struct.unpack('<d', state)
  local from = 9
  while from < #state do
    local count, at = struct.unpack('<dd', state, from)
    if now < at + period then
      break
    end
    spent, from = spent - count, from + ENTRY
  end
  log = string.sub(state, from)
end

local last_count, last_at = 0, now - period
if log ~= '' then
  last_count, last_at = struct.unpack('<dd', log, #log - ENTRY + 1)
end

local wait = 0
if permits > 0 and spent + permits <= limit then
  local grain, count = period / 100, permits
  -- If the clock was set back, the log stays in order.
  local at = math.max(now, last_at)
  if math.floor(at / grain) == math.floor(last_at / grain) then
    log, count = string.sub(log, 1, -ENTRY - 1), count + last_count
  end
  log, last_at, spent = log .. struct.pack('<dd', count, at), at, spent + permits
elseif permits > 0 then
  local short = spent + permits - limit
  for from = 1, #log, ENTRY do
    local count, at = struct.unpack('<dd', log, from)
    short, wait = short - count, math.ceil(at + period - now)
    if short <= 0 then
      break
    end
  end
end
keep(struct.pack('<d', spent) .. log, spent > 0 and last_at + period - now or 0)
return {math.max(0, limit - spent), wait}
