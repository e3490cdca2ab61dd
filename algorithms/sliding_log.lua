-- The log is cut into pages, so that a check reads a few however long it is.
--
--   head = last, number of other pages, newest page
--   page = shift, total before the page, then (time, total) for each entry
--
-- A running total is shift + total, modulo 2^32: a refund moves all later
-- totals by changing one number a page. A log of one page is a string that
-- holds the head. A longer one is a list: the older pages, then the head.
--
-- Once a log has met a limit that is metered or too large for that, it is wide: its totals are doubles,
-- modulo HUGE, and WIDE_LOG is added to its number of pages.
--
-- Pages first..from-1 stay in Redis as they are. Those from `from` on are in
-- `tail`, and are written again.

local HEAD, HEAD_SIZE = '>dI4', 12
local TOTAL, PAGE, PAGE_START, ENTRY, TOTAL_SIZE, WRAP = '>I4', '>I4I4', '>I4I4d', '>dI4', 4, NARROW
if wide then
  TOTAL, PAGE, PAGE_START, ENTRY, TOTAL_SIZE, WRAP = '>d', '>dd', '>ddd', '>dd', 8, HUGE
end
local PAGE_SIZE, ENTRY_SIZE = 2 * TOTAL_SIZE, 8 + TOTAL_SIZE
-- Entry i has its time and its total this far from i * ENTRY_SIZE.
local TIME_AT, TOTAL_AT = PAGE_SIZE - ENTRY_SIZE + 1, TOTAL_SIZE + 1
local EMPTY_PAGE, FULL_PAGE = pack(PAGE, 0, 0), PAGE_SIZE + 32 * ENTRY_SIZE
local MARK = wide and WIDE_LOG or 0
-- The most pages that one step reads or writes, so that it stays short.
local REACH = 64
local log = { may_be_list = true }

function log.decode(g, value, in_list)
  local size = #value - HEAD_SIZE - PAGE_SIZE
  if #value >= HEAD_SIZE then
    local last, older = unpack(HEAD, value)
    if older >= WIDE_LOG and not wide then
      g.algorithm = wide_algorithm_named('sliding_log')
      return g.algorithm.decode(g, value, in_list)
    end
    older = older - MARK
    local is_whole = #value == HEAD_SIZE or size > 0 and size % ENTRY_SIZE == 0
    if is_whole and is_instant(last) and older == (in_list and redis.call('LLEN', g.key) - 1 or 0) then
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
  return pack(HEAD, g.last, MARK + (#g.tail > 0 and newest(g) - g.first or 0)) .. (g.tail[#g.tail] or '')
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
  local tail = g.tail
  tail[#tail] = head
  for i = math.max(g.first - g.from, 0) + 1, #tail, REACH do
    redis.call('RPUSH', g.key, spread(tail, i, math.min(i + REACH - 1, #tail)))
  end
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
  return (unpack('>d', page, i * ENTRY_SIZE + TIME_AT))
end

-- Entry 0 stands for all that came before the page.
local function total_of(page, i)
  return unpack(TOTAL, page) + unpack(TOTAL, page, i * ENTRY_SIZE + TOTAL_AT)
end

-- Writing all pages again starts with a DEL, after which a Cluster that is moving
-- the slot refuses the key. Until the move is over, the log is one long page. Only
-- during a move is a missing key of the same slot an error. Reports whether the log changed.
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
  return true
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
  return (unpack(TOTAL, page) + total - base) % WRAP, base, p, i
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

-- Returns the units that are left.
local function drop_lapsed(g, limit)
  local used, _, p, i = since(g, g.last - limit.window)
  if used == 0 then
    g.first, g.from, g.tail = 0, 0, { EMPTY_PAGE }
    return 0
  end
  g.first = p
  if i > 1 and p == newest(g) then
    local page = g.tail[#g.tail]
    g.tail[#g.tail] = sub(page, 1, TOTAL_SIZE) .. sub(page, (i - 1) * ENTRY_SIZE + TOTAL_AT)
  end
  return used
end

function log.charge(g, limit, now, cost)
  local later = now > g.last
  if later then
    g.last = now
  end
  local may_share = drop_lapsed(g, limit) >= GRAINS and limit.reserves == PENDING
  local tail = g.tail
  local page = tail[#tail]
  local total = unpack(TOTAL, page, #page - TOTAL_SIZE + 1)
  local entry = pack(ENTRY, g.last, (total + cost) % WRAP)
  local newest_time = (may_share or not later) and #page > PAGE_SIZE and time_of(page, length(page))
  if newest_time == g.last or may_share and same_grain(limit, newest_time, g.last) then
    tail[#tail] = sub(page, 1, -ENTRY_SIZE - 1) .. entry
  elseif #page < FULL_PAGE then
    tail[#tail] = page .. entry
  else
    tail[#tail + 1] = pack(PAGE, unpack(TOTAL, page), total) .. entry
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
    work = work + #tail
  end
end

local function shifted(page, units)
  return pack(TOTAL, (unpack(TOTAL, page) + units) % WRAP) .. sub(page, TOTAL_SIZE + 1)
end

-- Appends to pages a page with the spends from `next` on that are not after `last`,
-- cut in pieces if that makes it too long. Returns the next spend, and the units added.
local function merge_page(pages, page, spends, next, last)
  local shift, before = unpack(PAGE, page)
  local parts, added, i, entries, stored = { pack(PAGE, shift, before) }, 0, 1, length(page), before
  work = work + entries / 2
  while true do
    local time, total = FOREVER, stored
    if i <= entries then
      time, total = unpack(ENTRY, page, i * ENTRY_SIZE + TIME_AT)
    end
    local spent_at = spends[next] and spends[next] <= last and spends[next]
    if spent_at and spent_at < time then
      time = spent_at
    elseif i <= entries then
      i, stored = i + 1, total
    else
      break
    end
    while spends[next] == time do
      next, added = next + 2, added + spends[next + 1]
    end
    if #parts > 48 then
      pages[#pages + 1] = table.concat(parts)
      parts = { pack(PAGE, shift, before) }
    end
    before = (stored + added) % WRAP
    parts[#parts + 1] = pack(ENTRY, time, before)
  end
  pages[#pages + 1] = table.concat(parts)
  return next, added
end

-- What lies further back than REACH pages is dated as late as it takes to be within them.
function log.backdate(g, limit, spends)
  drop_lapsed(g, limit)
  local _, _, p = since(g, math.max(spends[1] - 1, g.last - limit.window))
  local start, earliest = p or newest(g), 0
  if newest(g) - start >= REACH then
    start = newest(g) - REACH + 1
    earliest = time_of(page_at(g, start), 1)
  end
  local counted = {}
  for i = 1, #spends, 2 do
    if spends[i] > g.last - limit.window then
      counted[#counted + 1] = math.max(spends[i], earliest)
      counted[#counted + 1] = spends[i + 1]
    end
  end

  extend_tail(g, start)
  local pages, next, added = {}, 1, 0
  for place, page in ipairs(g.tail) do
    page = added > 0 and shifted(page, added) or page
    local last = place == #g.tail and g.last or time_of(page, length(page))
    if place > start - g.from and counted[next] and counted[next] <= last then
      local units
      next, units = merge_page(pages, page, counted, next, last)
      added = added + units
    elseif #page > PAGE_SIZE then
      pages[#pages + 1] = page
    end
  end
  g.tail = pages
  return counted[#counted - 1] or 0
end

-- Returns older pages for a node's copy, each after its length: the oldest, or with
-- `many`, those that are the next to lapse and a sample of the rest.
function log.older_pages(g, many)
  local last, parts = newest(g) - 1, {}
  local unbroken = math.min(last, many and g.first + REACH / 2 or g.first)
  if math.min(unbroken, g.from - 1) > g.first then
    g.read = g.read or {}
    for n, page in ipairs(redis.call('LRANGE', g.key, digits(g.first), digits(math.min(unbroken, g.from - 1)))) do
      g.read[g.first + n - 1] = page
    end
  end
  local p, stride = g.first, many and ceil_div(math.max(1, last - unbroken), 8) or HUGE
  while p <= last do
    local page = page_at(g, p)
    parts[#parts + 1] = pack('>I4', #page)
    parts[#parts + 1] = page
    p = p + (p < unbroken and 1 or stride)
  end
  return table.concat(parts)
end

-- Returns the page that has a charge, and the numbers of that page and of the entry, or nil.
local function entry_of(g, limit, ticket)
  local _, _, p, i = since(g, ticket - 1)
  local page = p and page_at(g, p)
  if page and same_grain(limit, time_of(page, i), ticket) then
    return page, p, i
  end
end

function log.surcharge(g, limit, now, extra, ticket)
  if ticket > math.max(now, g.last) - limit.window then
    local page, _, i = entry_of(g, limit, ticket)
    g.last = math.max(g.last, ticket)
    log.backdate(g, limit, { page and time_of(page, i) or ticket, extra })
  end
end

function log.refund(g, limit, _, cost, ticket)
  local page, p, i = entry_of(g, limit, ticket)
  if not page or ticket <= g.last - limit.window then
    return
  end
  local charged = (total_of(page, i) - total_of(page, i - 1)) % WRAP
  local units = math.min(cost, charged)
  local parts = { sub(page, 1, i * ENTRY_SIZE + TIME_AT - 1) }
  for j = units == charged and i + 1 or i, length(page) do
    local time, total = unpack(ENTRY, page, j * ENTRY_SIZE + TIME_AT)
    parts[#parts + 1] = pack(ENTRY, time, (total - units) % WRAP)
  end

  -- The page before comes too, in case this one empties and it becomes the newest.
  extend_tail(g, math.max(g.first, p - 1))
  local tail, place = g.tail, p - g.from + 1
  work = work + 10 + (#tail - place) / 2
  for later = place + 1, #tail do
    tail[later] = shifted(tail[later], -units)
  end
  tail[place] = table.concat(parts)
  if #tail[place] == PAGE_SIZE then
    table.remove(tail, place)
    if newest(g) < g.first then
      g.first, g.from, g.tail = 0, 0, {}
    end
  end
end

-- A log of more than REACH pages keeps only the last time of a page, and of no more pages than
-- there are grains. So its entries may be dated late, and it takes a few milliseconds at most.
local function widen(g, limit)
  local wider = { last = 0, first = 0, from = 0, tail = {} }
  g.algorithm = wide_algorithm_named('sliding_log')
  local used, total, p, i = since(g, g.last - limit.window)
  local is_long = used > 0 and newest(g) - p >= REACH
  local stride = is_long and ceil_div(newest(g) - p, GRAINS) or 1
  local is_last = used == 0
  while not is_last do
    local page = page_at(g, p)
    for entry = is_long and length(page) or i, length(page) do
      local units = (total_of(page, entry) - total) % WRAP
      g.algorithm.charge(wider, { window = limit.window }, time_of(page, entry), units)
      total, work = total + units, work + 1
    end
    is_last = p == newest(g)
    p, i = math.min(p + stride, newest(g)), 1
  end
  g.first, g.from, g.tail, g.read = 0, 0, wider.tail, nil
end

log.widen = not wide and widen

-- What older_pages will add to the call's work.
function log.pages_work(g)
  return math.min(newest(g) - g.first, REACH)
end

function log.whole_at(g, limit)
  local page = g.tail[#g.tail]
  local whole_at = page and time_of(page, length(page)) + limit.window or 0
  return whole_at > g.last and whole_at or 0 -- an older page may keep lapsed entries
end

return log
