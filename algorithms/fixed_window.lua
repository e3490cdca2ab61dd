local LAYOUT, SIZE = '>dI4', 12 -- start, count
local window = {}

function window.decode(w, value)
  w.start, w.count = 0, 0
  if #value == SIZE then
    local start, count = unpack(LAYOUT, value)
    if is_instant(start) then
      w.start, w.count = start, count
    end
  end
end

function window.encode(w)
  return pack(LAYOUT, w.start, w.count)
end

function window.look(w, limit, now, cost)
  local finish = w.start + limit.window
  if now >= finish then
    return 0, 0, 0
  end
  return w.count, w.count + cost > limit.capacity and finish or 0, 0
end

function window.charge(w, limit, now, cost)
  if now >= w.start + limit.window then
    w.start, w.count = now - now % limit.window, 0
  end
  w.count = w.count + cost
  return w.start, w.start + limit.window
end

function window.backdate()
  return 0 -- the window that paid is over
end

function window.refund(w, _, _, cost, ticket)
  if ticket == w.start then
    w.count = math.max(0, w.count - cost)
  end
end

function window.whole_at(w, limit)
  return w.count > 0 and w.start + limit.window or 0
end

return window
