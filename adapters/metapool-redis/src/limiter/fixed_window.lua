-- State: the permits spent, and when the window opened. A window opens with its first permit.
local spent, opened = 0, now
if state then
  local counted, at = struct.unpack('<dd', state)
  if now < at + period then
    spent, opened = counted, math.min(at, now)
  end
end

local left = opened + period - now
local wait = 0
if permits == 0 or spent + permits <= limit then
  spent = spent + permits
else
  wait = math.ceil(left)
end
keep(struct.pack('<dd', spent, opened), spent > 0 and left or 0)
return {math.max(0, limit - spent), wait}
