local LAYOUT, SIZE = '>dI4', 12 -- start, count
local WIDE, WIDE_SIZE = '>ddd', 24 -- start, count, and the end of a calendar's window or 0
local window = {}

function window.decode(w, value)
  w.start, w.count = 0, 0
  if #value == SIZE or #value == WIDE_SIZE then
    local start, count, finish = unpack(#value == SIZE and LAYOUT or WIDE, value)
    finish = #value == SIZE and 0 or finish
    if is_instant(start) and is_count(count) and is_count(finish) then
      w.start, w.count, w.finish = start, count, finish > start and finish or nil
    end
  end
end

function window.encode(w)
  if w.finish or w.count >= NARROW then
    return pack(WIDE, w.start, w.count, w.finish or 0)
  end
  return pack(LAYOUT, w.start, w.count)
end

local function finish_of(w, limit)
  return w.finish or w.start + limit.window
end

-- A calendar comes as four edges around now. Beyond those, the usual length has to do.
local function calendar_window(limit, at)
  local edges = limit.edges
  for i = 1, 3 do
    if edges[i] <= at and at < edges[i + 1] then
      return edges[i], edges[i + 1]
    end
  end
  local start = at - (at - edges[at < edges[1] and 1 or 4]) % limit.window
  return start, start + limit.window
end

function window.look(w, limit, now, cost)
  local finish = finish_of(w, limit)
  if now >= finish then
    return 0, 0, 0
  end
  return w.count, w.count + cost > limit.capacity and finish or 0, 0
end

function window.charge(w, limit, now, cost)
  local finish = finish_of(w, limit)
  if now < finish then
    w.count = w.count + cost
  elseif limit.edges then
    local start, next_finish = calendar_window(limit, now)
    w.start, w.finish, w.count = math.max(start, w.finish or 0), next_finish, cost
  else
    w.start, w.count = now - now % limit.window, cost
  end
  return w.start, finish_of(w, limit)
end

function window.backdate()
  return 0 -- the window that paid is over
end

function window.refund(w, _, _, cost, ticket)
  if ticket == w.start then
    w.count = math.max(0, w.count - cost)
  end
end

function window.surcharge(w, limit, now, extra, ticket)
  local start, finish, count = w.start, w.finish, w.count
  if window.charge(w, limit, now, extra) ~= ticket then
    w.start, w.finish, w.count = start, finish, count
  end
end

function window.whole_at(w, limit)
  return w.count > 0 and finish_of(w, limit) or 0
end

return window
