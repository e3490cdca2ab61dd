-- Recalls, grants and reports: the script's side of store/shared.go. book.lua stores the leases.

-- Counts as spent the leases that have not come back.
local function charge_overdue(a, limit)
  local leases = a.book.leases
  for i = #leases, 1, -1 do
    local lease = leases[i]
    if lease.status ~= CHARGED and now >= lease.ends + RETURN_TIME then
      charge_lease(a, limit, lease)
    elseif lease.status == CHARGED and now >= lease.ends + 2 * limit.lapse then
      table.remove(leases, i)
      a.expires = now
    end
  end
end

-- Asks other nodes for their leases, and reports whether any live one is left to wait for.
local function recall(a)
  local awaited = false
  for _, lease in ipairs(a.book.leases) do
    if lease.status == OUT and lease.holder ~= holder then
      local listeners = redis.pcall('PUBLISH', key_prefix .. 'recall:' .. digits(lease.holder), digits(lease.id))
      lease.status, a.expires = listeners == 0 and SILENT or RECALLED, now
    end
    awaited = awaited or lease.status < SILENT
  end
  return awaited
end

local function give_up(a)
  for _, lease in ipairs(a.book.leases) do
    if lease.status == RECALLED or lease.status == OUT and lease.holder == holder then
      lease.status = SILENT
    end
  end
end

-- Returns the units of the live and the silent leases but one, and whether there is a
-- live one at all, and one that is this node's or is for one node alone.
local function held_by(book, except)
  local live, silent, any, exclusive = 0, 0, false, false
  for _, lease in ipairs(book.leases) do
    if lease.status == SILENT and lease ~= except then
      silent = silent + lease.units
    elseif lease.status < SILENT and lease ~= except then
      live, any = live + lease.units, true
      exclusive = exclusive or not lease.shared or lease.holder == holder
    end
  end
  return live, silent, any, exclusive
end

-- Returns the units of the leases that have not come back, which nobody may have spent.
local function stranded_in(book)
  local units = 0
  for _, lease in ipairs(book.leases) do
    units = units + (lease.status == CHARGED and lease.units or 0)
  end
  return units
end

-- The look of an account that has a book. The last value is true if only leases that
-- have not come back keep the request out, which is no reason for a ban.
local function look_booked(a, limit, cost, op)
  charge_overdue(a, limit)
  local view = view_of(a, limit)
  local verdict, used, pending, wait, ban = look(view, limit, now, cost)
  local live, silent, any, exclusive = held_by(a.book)
  local needs_all = op == PEEK or op == RESET or limit.reserves == PENDING
  local is_close = verdict ~= TOO_COSTLY and (verdict ~= ALLOWED or used + live + silent + cost > limit.quota)
  local may_recall = op ~= SETTLE and op ~= RENEW and op ~= GIVE_UP
  if any and may_recall and (exclusive or needs_all or is_close) then
    if recall(a) then
      return LEASED, used, pending, 0, ban
    end
    live, silent = held_by(a.book)
  end
  if verdict == ALLOWED and used + silent + cost > limit.capacity then
    local _, retry_at = a.algorithm.look(view, limit, now, math.min(cost + silent, limit.capacity))
    return REFUSED, used + silent, pending, retry_at > now and retry_at - now or SECOND, 0, true
  end
  return verdict, used + silent, pending, wait, ban, used - stranded_in(a.book) + cost <= limit.capacity
end

-- Splits a report's spends into those that its lease covers and the rest. It leaves out
-- the first `skip` units, which have arrived before.
local function read_spends(packed, position, count, shift, skip, lease)
  local leased, unleased, total = {}, {}, 0
  for _ = 1, count do
    local at, units
    at, units, position = unpack(SPENT, packed, position)
    local skipped = math.max(0, math.min(skip, units))
    at, total = at + shift, total + units
    skip, units = skip - skipped, units - skipped
    local covered = lease and at < lease.ends and math.min(units, lease.units) or 0
    if covered > 0 then
      leased[#leased + 1] = math.min(at, now)
      leased[#leased + 1] = covered
      lease.units = lease.units - covered
    end
    if units > covered then
      unleased[#unleased + 1] = math.min(at, now)
      unleased[#unleased + 1] = units - covered
    end
  end
  return leased, unleased, total
end

local function record_leased(a, limit, spends)
  local late, timely = split_late(a, spends)
  if late then
    a.algorithm.backdate(a, limit, late, true)
  end
  for i = 1, #timely, 2 do
    journal_add(a.book.journal, limit, timely[i], timely[i + 1])
  end
end

-- How many subscriptions hear this node's recalls, once a grant has asked.
local listening

-- Returns the units that a lease may hold from now on, or 0, and whether it is shared.
local function grant(a, limit, lease, want, least, shared)
  local book = a.book
  local live, silent, any, exclusive = held_by(book, lease)
  shared = shared or any
  local is_open = not full and not asking and a.marks.banned_until <= now and a.marks.pending_until <= now
  local others_allow = not exclusive and (not shared or limit.quota >= SHARED_FROM) and #book.leases < MAX_LEASES
  if not is_open or not others_allow or lease and lease.status ~= OUT then
    return 0
  end
  local left = limit.quota - a.algorithm.look(view_of(a, limit), limit, now, 0) - live - silent
  local units = math.min(want, math.floor(left / LEASED_PART))
  if units < least or lease and lease.units > left then
    return 0
  end
  if listening == nil then
    listening = redis.pcall('PUBSUB', 'NUMSUB', key_prefix .. 'recall:' .. digits(holder))[2] or 0
  end
  if listening == 0 or not book.stored and redis.pcall('MGET', key_beside(a)).err then
    return 0
  end
  return math.max(units, lease and lease.units or 0), shared
end

-- Takes one report of a node, and returns its lease if it may go on spending that.
local function sync(a, limit, packed, position)
  local id, before, in_doubt, keep_units, want, least, sent, life, shared_life, ban, own_time, debt, shared, count, spends_at =
    unpack(REPORT, packed, position)
  local shift = own_time > 0 and now - own_time or 0
  a.book = a.book or { leases = {}, journal = {}, limit = limit }
  local book, place = a.book, nil
  for i, other in ipairs(book.leases) do
    place = other.id == id and i or place
  end
  local lease = book.leases[place]
  local arrived = lease and lease.reported - before or in_doubt
  local leased, unleased, total = read_spends(packed, spends_at, count, shift, arrived, lease)
  book.view = nil
  work = work + 8 + 2 * count + (a.algorithm.may_be_list and a.algorithm.pages_work(a) or 0)

  if lease and lease.status ~= CHARGED then
    record_leased(a, limit, leased)
    lease.units = math.min(lease.units, keep_units)
    lease.from = leased[#leased - 1] or lease.from
  elseif lease and keep_units == 0 and lease.units > 0 then
    fold_book(a, limit, FOREVER)
    a.algorithm.refund(a, limit, now, lease.units, lease.ticket)
  end
  if lease and keep_units == 0 then
    table.remove(book.leases, place)
    if lease.status ~= OUT and lease.status ~= CHARGED then
      want = 0 -- it was recalled
    end
    lease = nil
  elseif lease then
    lease.reported = math.max(lease.reported, before + total)
  end
  charge_overdue(a, limit)
  if #unleased > 0 then
    fold_book(a, limit, FOREVER)
    record_unleased(a, limit, now, unleased)
  end
  if debt > 0 then
    fold_book(a, limit, FOREVER)
    record_unleased(a, limit, now, { now, debt - a.algorithm.look(a, limit, now, 0) })
  end
  if ban > 0 and ban + shift > now then
    ban_until(a, math.max(a.marks.banned_until, ban + shift))
    recall(a)
  end

  if want == 0 then
    return nil
  end
  if lease and lease.status == OUT then
    lease.from = math.max(lease.from, math.min(sent, now))
  end
  fold_settled(a, limit)
  local units, is_shared = grant(a, limit, lease, want, least, shared == 1)
  if units == 0 then
    return nil
  end
  if not lease then
    lease = { id = id, reported = before + total, from = now, ends = 0, ticket = 0, status = OUT }
    book.leases[#book.leases + 1] = lease
  end
  local ends = now + (is_shared and shared_life or life)
  if limit.alignment > 0 then
    ends = math.min(ends, now - now % limit.alignment + limit.alignment)
  end
  -- The holder may be spending what it has kept until this answer arrives.
  lease.ends = math.max(lease.ends, ends)
  lease.holder, lease.units, lease.shared = holder, units, is_shared
  return lease, ends
end
