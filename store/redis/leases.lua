-- The leases on a key, and its journal, are in a second key of the same hash slot: its
-- book. The account's own value stays one that any release reads, and only says that
-- there is a book, by pending units that have lapsed at an instant that never was.

local BOOKED = 1
-- A book is the number of leases, each of them, and then the journal. A lease is its
-- id and its holder's; the units that it holds, and those reported so far; the times
-- between which they may be spent; a ticket; its status; and whether it is shared.
local LEASE, LEASE_SIZE, SPEND, SPEND_SIZE = '>dddddddBB', 58, '>dd', 16
-- A lease is live while it is out or recalled. A silent one holds its units and no more.
-- One that is charged counts as spent, and is kept while it does: its holder may yet report.
local OUT, RECALLED, SILENT, CHARGED = 0, 1, 2, 3
local MAX_LEASES, RETURN_TIME = 64, 2 * SECOND

local function book_key(a)
  return names .. '{' .. a.key .. '}'
end

-- Reads a key that goes with an account. While a Cluster moves the slot, the two may be on
-- different servers.
local function read_beside(key)
  local found = redis.pcall('MGET', key)
  if found.err or asking and not found[1] then
    error(MOVING_ERROR)
  end
  return found[1]
end

local function open_book(a, limit)
  mark(a, a.marks.banned_until, 0, 0)
  local value = read_beside(book_key(a))
  local count = value and byte(value)
  local journal_at = count and 2 + count * LEASE_SIZE
  if not count or #value + 1 < journal_at or (#value + 1 - journal_at) % SPEND_SIZE ~= 0 then
    return
  end
  local leases, journal = {}, {}
  for i = 1, count do
    local id, owner, units, reported, from, ends, ticket, status, shared = unpack(LEASE, value, 2 + (i - 1) * LEASE_SIZE)
    leases[i] = {
      id = id, holder = owner, units = units, reported = reported, from = from, ends = ends, ticket = ticket,
      status = status, shared = shared == 1,
    }
  end
  for position = journal_at, #value, SPEND_SIZE do
    local n = #journal
    journal[n + 1], journal[n + 2] = unpack(SPEND, value, position)
  end
  a.book, work = { leases = leases, journal = journal, limit = limit, stored = true }, work + 3 * count + 2 * #journal
end

local function fold_book(a, limit, instant)
  local book = a.book
  if #book.journal > 0 then
    book.journal, book.view = fold(a, limit, book.journal, instant), nil
  end
end

-- Folds the journal as far as no live lease can bring anything older.
local function fold_settled(a, limit)
  local horizon = HUGE * 4
  for _, lease in ipairs(a.book.leases) do
    if lease.status < SILENT and lease.from < horizon then
      horizon = lease.from
    end
  end
  fold_book(a, limit, horizon)
end

-- Returns the account to judge by.
local function view_of(a, limit)
  local book = a.book
  if not book or #book.journal == 0 then
    return a
  end
  book.view = book.view or with_journal(a, limit, book.journal)
  return book.view
end

local function charge_lease(a, limit, lease)
  local at = math.min(now, lease.ends - 1)
  fold_book(a, limit, at)
  local late = split_late(a, { at, lease.units })
  if lease.units > 0 then
    lease.ticket = late and a.algorithm.backdate(a, limit, late, true) or a.algorithm.charge(a, limit, at, lease.units)
  end
  lease.status, a.book.view, a.expires = CHARGED, nil, now
end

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
      local listeners = redis.pcall('PUBLISH', names .. 'recall:' .. digits(lease.holder), digits(lease.id))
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
      live, any, exclusive = live + lease.units, true, exclusive or not lease.shared or lease.holder == holder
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
  if any and op ~= SETTLE and op ~= RENEW and op ~= GIVE_UP and (exclusive or needs_all or is_close) then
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

local function charge_booked(a, limit, cost)
  local book = a.book
  local view = view_of(a, limit)
  if view == a then
    view = with_journal(a, limit, book.journal)
  end
  book.view = view
  journal_add(book.journal, limit, now, cost)
  return a.algorithm.charge(view, limit, now, cost)
end

-- Splits a report's spends into those that its lease covers and the rest. It leaves out
-- the first `skip` units, which have arrived before.
local function read_spends(packed, position, count, shift, skip, lease)
  local leased, unleased, total = {}, {}, 0
  for _ = 1, count do
    local at, units
    at, units, position = unpack(SPENT, packed, position)
    local skipped = math.max(0, math.min(skip, units))
    at, total, skip, units = at + shift, total + units, skip - skipped, units - skipped
    local covered = lease and at < lease.ends and math.min(units, lease.units) or 0
    if covered > 0 then
      leased[#leased + 1] = math.min(at, now)
      leased[#leased + 1], lease.units = covered, lease.units - covered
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

local listening

-- Returns the units that a lease may hold from now on, or 0, and whether it is shared.
local function grant(a, limit, lease, want, least, shared)
  local book = a.book
  local live, silent, any, exclusive = held_by(book, lease)
  shared = shared or any
  local is_open = not full and not asking and a.marks.banned_until <= now and a.marks.pending_until <= now
  if not is_open or exclusive or shared and limit.quota < SHARED_FROM or lease and lease.status ~= OUT or #book.leases >= MAX_LEASES then
    return 0
  end
  local left = limit.quota - a.algorithm.look(view_of(a, limit), limit, now, 0) - live - silent
  local units = math.min(want, math.floor(left / LEASED_PART))
  if units < least or lease and lease.units > left then
    return 0
  end
  if listening == nil then
    listening = redis.pcall('PUBSUB', 'NUMSUB', names .. 'recall:' .. digits(holder))[2] or 0
  end
  if listening == 0 or not book.stored and redis.pcall('MGET', book_key(a)).err then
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
  local leased, unleased, total = read_spends(packed, spends_at, count, shift, lease and lease.reported - before or in_doubt, lease)
  book.view, work = nil, work + 8 + 2 * count + (a.algorithm.may_be_list and a.algorithm.pages_work(a) or 0)

  if lease and lease.status ~= CHARGED then
    record_leased(a, limit, leased)
    lease.units, lease.from = math.min(lease.units, keep_units), leased[#leased - 1] or lease.from
  elseif lease and keep_units == 0 and lease.units > 0 then
    fold_book(a, limit, HUGE * 4)
    a.algorithm.refund(a, limit, now, lease.units, lease.ticket)
  end
  if lease and keep_units == 0 then
    table.remove(book.leases, place)
    want, lease = (lease.status == OUT or lease.status == CHARGED) and want or 0, nil
  elseif lease then
    lease.reported = math.max(lease.reported, before + total)
  end
  charge_overdue(a, limit)
  if #unleased > 0 then
    fold_book(a, limit, HUGE * 4)
    record_unleased(a, limit, now, unleased)
  end
  if debt > 0 then
    fold_book(a, limit, HUGE * 4)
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
  lease.holder, lease.units, lease.shared, lease.ends = holder, units, is_shared, math.max(lease.ends, ends)
  return lease, ends
end

local function drop_book(a)
  if a.book and a.book.stored then
    redis.call('DEL', book_key(a))
  end
  a.book = nil
end

-- Writes the book, and returns when it may go, or nil if it is gone. Pending
-- reservations need the place in the header, so they end it.
local function save_book(a, whole_at)
  local book, limit = a.book, a.book.limit
  local has_pending = a.marks.pending > 0 and a.marks.pending_until > now
  if has_pending or #book.leases == 0 then
    for _, lease in ipairs(book.leases) do
      if lease.status ~= CHARGED then
        charge_lease(a, limit, lease)
      end
    end
    fold_book(a, limit, HUGE * 4)
    return drop_book(a)
  end

  fold_settled(a, limit)
  local parts, expires = { string.char(#book.leases) }, whole_at
  for i, l in ipairs(book.leases) do
    parts[i + 1] = pack(LEASE, l.id, l.holder, l.units, l.reported, l.from, l.ends, l.ticket, l.status, l.shared and 1 or 0)
    expires = math.max(expires, l.ends + RETURN_TIME)
  end
  for i = 1, #book.journal, 2 do
    parts[#parts + 1] = pack(SPEND, book.journal[i], book.journal[i + 1])
  end
  -- A lease that never comes back counts for as long as its units would.
  expires = math.max(expires + 2 * limit.lapse, a.marks.banned_until)
  redis.call('SET', book_key(a), table.concat(parts), 'PXAT', expiry(expires))
  mark(a, a.marks.banned_until, 1, BOOKED)
  return expires
end
