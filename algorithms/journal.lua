-- A journal is spending that an account's state does not have yet, since a lease that
-- is still out may bring older spending. Like every list of spends, it has a time and
-- then the units for each entry, the oldest first. Only Redis keeps one.

-- The most entries that a look has to go through.
local JOURNAL_LENGTH = 96

local function journal_add(journal, limit, at, units)
  local i = #journal - 1
  while i > 0 and journal[i] > at do
    i = i - 2
  end
  if i > 0 and same_grain(limit, journal[i], at) then
    journal[i], journal[i + 1] = at, journal[i + 1] + units
  elseif journal[i + 2] and same_grain(limit, journal[i + 2], at) then
    journal[i + 3] = journal[i + 3] + units
  else
    table.insert(journal, i + 2, units)
    table.insert(journal, i + 2, at)
  end
end

-- Charges the entries up to an instant, and returns the journal that is left.
local function fold(a, limit, journal, instant)
  local rest = {}
  for i = 1, #journal, 2 do
    if journal[i] <= instant or #journal - i > 2 * JOURNAL_LENGTH then
      a.algorithm.charge(a, limit, journal[i], journal[i + 1])
    else
      rest[#rest + 1] = journal[i]
      rest[#rest + 1] = journal[i + 1]
    end
  end
  return rest
end

-- Returns the account as it would be with all of the journal. That reads through to
-- the account itself, and changes nothing of it.
local function with_journal(a, limit, journal)
  local view = setmetatable({ tail = a.tail and { spread(a.tail) } }, { __index = a })
  fold(view, limit, journal, FOREVER)
  return view
end

-- Splits spends where the state has got to. An ordinary charge would date the first part late.
local function split_late(a, spends)
  local reached = a.last or a.start
  if #spends == 0 or spends[1] >= reached then
    return nil, spends
  end
  local late, timely = {}, {}
  for i = 1, #spends, 2 do
    local part = spends[i] < reached and late or timely
    part[#part + 1] = spends[i]
    part[#part + 1] = spends[i + 1]
  end
  return late, timely
end

-- Charges what was spent without a lease, as far as the limit has room for it. What a meter
-- has measured counts in full.
local function record_unleased(a, limit, now, spends)
  local most = limit.metered and MAX_USAGE or limit.capacity
  local late, timely = split_late(a, spends)
  if late then
    local room, first = most - a.algorithm.look(a, limit, now, 0), #late + 1
    while room > 0 and first > 1 do -- the newest count the longest
      first = first - 2
      late[first + 1] = math.min(late[first + 1], room)
      room = room - late[first + 1]
    end
    if first <= #late then
      a.algorithm.backdate(a, limit, { spread(late, first) }, false)
    end
  end
  for i = 1, #timely, 2 do
    local units = math.min(timely[i + 1], most - a.algorithm.look(a, limit, timely[i], 0))
    if units > 0 then
      a.algorithm.charge(a, limit, timely[i], units)
    end
  end
end
