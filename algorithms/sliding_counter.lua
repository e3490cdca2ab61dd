local LAYOUT, SIZE = '>dI4I4', 16 -- last, current, previous
local WIDE, WIDE_SIZE = '>ddd', 24
local counter = {}

function counter.decode(c, value)
  c.last, c.current, c.previous = 0, 0, 0
  if #value == SIZE or #value == WIDE_SIZE then
    local last, current, previous = unpack(#value == SIZE and LAYOUT or WIDE, value)
    if is_instant(last) and (#value == SIZE or is_count(current) and is_count(previous)) then
      c.last, c.current, c.previous = last, current, previous
    end
  end
end

function counter.encode(c)
  return pack((c.current >= NARROW or c.previous >= NARROW) and WIDE or LAYOUT, c.last, c.current, c.previous)
end

local function start_of(instant, limit)
  return instant - instant % limit.window
end

local function at(c, limit, now)
  if now < c.last then
    now = c.last
  end
  local passed = start_of(now, limit) - start_of(c.last, limit)
  if passed == 0 then
    return now, c.current, c.previous
  end
  return now, 0, passed == limit.window and c.current or 0
end

function counter.look(c, limit, now, cost)
  local last, current, previous = at(c, limit, now)
  local finish = start_of(last, limit) + limit.window
  local carried, remainder = mul_div(previous, finish - last, limit.window)
  local used = current + carried + (remainder > 0 and 1 or 0)
  local room = limit.capacity - cost
  if used <= room then
    return used, 0, 0
  end
  local fading, gone_at = current, finish + limit.window
  if current <= room then
    fading, gone_at, room = previous, finish, room - current
  end
  return used, gone_at - mul_div(room, limit.window, fading), 0
end

function counter.charge(c, limit, now, cost)
  c.last, c.current, c.previous = at(c, limit, now)
  c.current = c.current + cost
  local start = start_of(c.last, limit)
  return start, start + 2 * limit.window
end

function counter.backdate(c, limit, spends)
  local start
  for i = 1, #spends, 2 do
    start = start_of(spends[i], limit)
    local passed = start_of(c.last, limit) - start
    if passed == 0 then
      c.current = c.current + spends[i + 1]
    elseif passed == limit.window then
      c.previous = c.previous + spends[i + 1]
    end
  end
  return start
end

function counter.refund(c, limit, _, cost, ticket)
  local passed = start_of(c.last, limit) - ticket
  if passed == 0 then
    c.current = math.max(0, c.current - cost)
  elseif passed == limit.window then
    c.previous = math.max(0, c.previous - cost)
  end
end

function counter.surcharge(c, limit, now, extra, ticket)
  c.last, c.current, c.previous = at(c, limit, now)
  counter.refund(c, limit, now, -extra, ticket)
end

function counter.whole_at(c, limit)
  local windows = c.current > 0 and 2 or c.previous > 0 and 1
  return windows and start_of(c.last, limit) + windows * limit.window or 0
end

return counter
