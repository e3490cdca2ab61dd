-- The log is cut into pages, so that a check reads a few however long it is.
--
--   head = last, number of other pages, newest page
--   page = shift, total before the page, then (time, total) for each entry
--
-- A running total is shift + total, modulo 2^32: a refund moves all later
-- totals by changing one number a page. A log of one page is a string that
-- holds the head. A longer one is a list: the older pages, then the head.
--
-- Pages first..from-1 stay in Redis as they are. Those from `from` on are in
-- `tail`, and are written again.

local HEAD, HEAD_SIZE, PAGE, PAGE_SIZE, ENTRY, ENTRY_SIZE = '>dI4', 12, '>I4I4', 8, '>dI4', 12
local PAGE_START, EMPTY_PAGE, FULL_PAGE, WRAP = '>I4I4d', pack(PAGE, 0, 0), PAGE_SIZE + 32 * ENTRY_SIZE, 2 ^ 32
local log = { may_be_list = true }

function log.decode(g, value, in_list)
  local size = #value - HEAD_SIZE - PAGE_SIZE
  if #value == HEAD_SIZE or size > 0 and size % ENTRY_SIZE == 0 then
    local last, older = unpack(HEAD, value)
    if is_instant(last) and older == (in_list and redis.call('LLEN', g.key) - 1 or 0) then
      g.last, g.first, g.from, g.tail = last, 0, older, { size > 0 and sub(value, HEAD_SIZE + 1) or nil }
      return
    end
  end
  g.last, g.first, g.from, g.tail = 0, 0, 0, {}
end

local function newest(g)
  return g.from + #g.tail - 1
end

function log.encode(g)
  return pack(HEAD, g.last, #g.tail > 0 and newest(g) - g.first or 0) .. (g.tail[#g.tail] or '')
end

-- Writes a log of several pages, and reports whether it was one.
function log.save_list(g, head)
  if newest(g) <= g.first then
    return false
  end
  if g.first < g.from then
    redis.call('LTRIM', g.key, digits(g.first), digits(g.from - 1))
  else
    redis.call('DEL', g.key)
  end
  for i = math.max(g.first - g.from, 0) + 1, #g.tail - 1 do
    redis.call('RPUSH', g.key, g.tail[i])
  end
  redis.call('RPUSH', g.key, head)
  return true
end

local function page_at(g, p)
  if p >= g.from then
    return g.tail[p - g.from + 1]
  end
  g.read = g.read or {}
  g.read[p] = g.read[p] or redis.call('LINDEX', g.key, digits(p))
  return g.read[p]
end

local function length(page)
  return (#page - PAGE_SIZE) / ENTRY_SIZE
end

local function time_of(page, i)
  return (unpack('>d', page, i * ENTRY_SIZE - 3))
end

-- Entry 0 stands for all that came before the page.
local function total_of(page, i)
  return unpack('>I4', page) + unpack('>I4', page, i * ENTRY_SIZE + 5)
end

-- Writing all pages again starts with a DEL, after which a Cluster that is moving
-- the slot refuses the key. Until the move is over, the log is one long page. Only
-- during a move is a missing key of the same slot an error.
function log.before_save(g)
  if newest(g) <= g.first or g.first < g.from or not redis.pcall('MGET', g.key .. '{' .. g.key .. '}').err then
    return
  end
  local parts = { pack(PAGE, 0, total_of(page_at(g, g.first), 0) % WRAP) }
  for p = g.first, newest(g) do
    local page = page_at(g, p)
    for i = 1, length(page) do
      parts[#parts + 1] = pack(ENTRY, time_of(page, i), total_of(page, i) % WRAP)
    end
  end
  g.first, g.from, g.tail = 0, 0, { table.concat(parts) }
end

-- Finds the first entry, from entry i of page p on, that passes test. The
-- newest entry must pass. Strides double, since the answer is usually near.
local function find(g, p, i, test, x, y)
  local page = page_at(g, p)
  if test(page, i, x, y) then
    return p, i, page
  end
  if not test(page, length(page), x, y) then
    local high, stride = newest(g), 1
    while high - p > 1 do
      local probe = math.min(p + stride, math.floor((p + high) / 2))
      page = page_at(g, probe)
      if test(page, length(page), x, y) then
        high = probe
      else
        p, stride = probe, stride * 2
      end
    end
    p, i, page = high, 0, page_at(g, high)
  end
  local high = length(page)
  while high - i > 1 do
    local middle = math.floor((i + high) / 2)
    if test(page, middle, x, y) then
      high = middle
    else
      i = middle
    end
  end
  return p, high, page
end

local function is_after(page, i, instant)
  return time_of(page, i) > instant
end

local function reaches(page, i, base, units)
  return (total_of(page, i) - base) % WRAP >= units
end

-- Returns the units after instant, the total before them, and where they start.
local function since(g, instant)
  local tail = g.tail
  local page = tail[#tail]
  if not page then
    return 0
  end
  local newest_time, total = unpack(ENTRY, page, #page - ENTRY_SIZE + 1)
  if newest_time <= instant then
    return 0
  end
  -- Mostly nothing has lapsed since the last charge.
  local p, i, oldest = g.first, 1, page_at(g, g.first)
  local shift, base, oldest_time = unpack(PAGE_START, oldest)
  base = shift + base
  if oldest_time <= instant then
    p, i, oldest = find(g, p, i, is_after, instant)
    base = total_of(oldest, i - 1)
  end
  return (unpack('>I4', page) + total - base) % WRAP, base, p, i
end

function log.look(g, limit, now, cost)
  local used, base, p, i = since(g, (now > g.last and now or g.last) - limit.window)
  local excess = used + cost - limit.capacity
  if excess <= 0 then
    return used, 0, 0
  end
  local _, entry, page = find(g, p, i, reaches, base, excess)
  return used, time_of(page, entry) + limit.window, 0
end

local function drop_lapsed(g, limit)
  local used, _, p, i = since(g, g.last - limit.window)
  if used == 0 then
    g.first, g.from, g.tail = 0, 0, { EMPTY_PAGE }
    return
  end
  g.first = p
  if i > 1 and p == newest(g) then
    local page = g.tail[#g.tail]
    g.tail[#g.tail] = sub(page, 1, 4) .. sub(page, (i - 1) * ENTRY_SIZE + 5)
  end
end

function log.charge(g, limit, now, cost)
  local later = now > g.last
  if later then
    g.last = now
  end
  drop_lapsed(g, limit)
  local tail = g.tail
  local page = tail[#tail]
  local total = unpack('>I4', page, #page - 3)
  local entry = pack(ENTRY, g.last, (total + cost) % WRAP)
  if not later and #page > PAGE_SIZE and time_of(page, length(page)) == g.last then
    tail[#tail] = sub(page, 1, -ENTRY_SIZE - 1) .. entry
  elseif #page < FULL_PAGE then
    tail[#tail] = page .. entry
  else
    tail[#tail + 1] = pack(PAGE, unpack('>I4', page), total) .. entry
  end
  return g.last, g.last + limit.window
end

local function extend_tail(g, p)
  if p < g.from then
    local tail = redis.call('LRANGE', g.key, digits(p), digits(g.from - 1))
    for _, page in ipairs(g.tail) do
      tail[#tail + 1] = page
    end
    g.from, g.tail = p, tail
  end
end

function log.refund(g, limit, _, cost, ticket)
  if ticket <= g.last - limit.window then
    return
  end
  local _, _, p, i = since(g, ticket - 1)
  local page = p and page_at(g, p)
  if not page or time_of(page, i) ~= ticket then
    return
  end
  local charged = (total_of(page, i) - total_of(page, i - 1)) % WRAP
  local units = math.min(cost, charged)
  local parts = { sub(page, 1, i * ENTRY_SIZE - 4) }
  for j = units == charged and i + 1 or i, length(page) do
    local time, total = unpack(ENTRY, page, j * ENTRY_SIZE - 3)
    parts[#parts + 1] = pack(ENTRY, time, (total - units) % WRAP)
  end

  -- The page before comes too, in case this one empties and it becomes the newest.
  extend_tail(g, math.max(g.first, p - 1))
  local tail, place = g.tail, p - g.from + 1
  for later = place + 1, #tail do
    tail[later] = pack('>I4', (unpack('>I4', tail[later]) - units) % WRAP) .. sub(tail[later], 5)
  end
  tail[place] = table.concat(parts)
  if #tail[place] == PAGE_SIZE then
    table.remove(tail, place)
    if newest(g) < g.first then
      g.first, g.from, g.tail = 0, 0, {}
    end
  end
end

function log.whole_at(g, limit)
  local page = g.tail[#g.tail]
  local whole_at = page and time_of(page, length(page)) + limit.window or 0
  return whole_at > g.last and whole_at or 0 -- an older page may keep lapsed entries
end

return log
