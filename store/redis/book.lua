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

local function open_book(a, limit)
  mark(a, a.marks.banned_until, 0, 0)
  local value = read_beside(key_beside(a))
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
  a.book = { leases = leases, journal = journal, limit = limit, stored = true }
  work = work + 3 * count + 2 * #journal
end

local function fold_book(a, limit, instant)
  local book = a.book
  if #book.journal > 0 then
    book.journal, book.view = fold(a, limit, book.journal, instant), nil
  end
end

-- Folds the journal as far as no live lease can bring anything older.
local function fold_settled(a, limit)
  local horizon = FOREVER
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

local function drop_book(a)
  if a.book and a.book.stored then
    redis.call('DEL', key_beside(a))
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
    fold_book(a, limit, FOREVER)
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
  redis.call('SET', key_beside(a), table.concat(parts), 'PXAT', expiry(expires))
  mark(a, a.marks.banned_until, 1, BOOKED)
  return expires
end
