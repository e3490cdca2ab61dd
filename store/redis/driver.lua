-- Runs a batch of requests, in order, at one instant. Each key is read once and
-- written once. The reply is the time, a result for each item, and then a snapshot of
-- each key.

-- MGET answers nil for a key of any other type, so a stray one counts as unused
-- and is replaced by the first write.
local values = redis.call('MGET', spread(KEYS))
local accounts, limit_of, synced, in_list = {}, {}, {}, {}

-- At one instant, all new keys with the same limit and cost become the same. So the first
-- is worked out and kept as its limit's template, and this has the template of each of the others.
local template_of = {}

local function value_of(index, algorithm)
  if not values[index] and algorithm.may_be_list and in_list[index] == nil then
    local last = redis.pcall('LINDEX', KEYS[index], '-1')
    in_list[index] = type(last) == 'string'
    values[index] = in_list[index] and last
  end
  return values[index]
end

-- Returns nil for a key that a full server is not to be given.
local function open(index, limit, crowded)
  local value = value_of(index, limit.algorithm)
  if crowded == 1 and not value then
    return nil
  end
  local a = decode_account(KEYS[index], limit.algorithm, value or '', in_list[index])
  a.expires = template_of[index] and template_of[index].expires or false
  local marks = a.marks
  if marks.pending_until == BOOKED then
    open_book(a, limit)
  elseif resumed and marks.pending > 0 then
    -- Nobody could renew them in the outage, and their nodes may not be back yet.
    mark(a, marks.banned_until, marks.pending, math.max(marks.pending_until, now + SECOND))
  end
  accounts[index], limit_of[index] = a, limit
  return a
end

-- Opens a key unless it is open already. That may have been under a smaller limit.
local function account_of(index, limit, crowded)
  local a = accounts[index] or open(index, limit, crowded)
  if a and limit.is_large and a.algorithm.widen then
    a.algorithm.widen(a, limit)
    if a.book then
      a.book.view = nil
    end
  end
  return a
end

local function forget(a)
  drop_book(a)
  local fresh = decode_account(a.key, a.algorithm, '')
  for field in pairs(a) do
    a[field] = nil
  end
  for field, value in pairs(fresh) do
    a[field] = value
  end
  redis.call('DEL', a.key)
end

-- Notes a change, and returns the time until the quota is whole.
local function changed(a, whole_at)
  local banned_until = a.marks.banned_until
  a.expires = whole_at > banned_until and whole_at or banned_until
  if a.expires <= now and not a.book then
    if a.algorithm.writes_itself then
      a.expires = false
    else
      forget(a)
    end
  end
  return whole_at > now and whole_at - now or 0
end

-- Applies an op that needs no verdict.
local function update(op, a, limit, cost, amount, ticket, request)
  if op == SETTLE then
    if has_receipts(limit) and cost > 0 and request ~= 0 then
      cost, amount, ticket = redeem_receipt(a, math.abs(request), request < 0, cost, amount, ticket)
    end
    if limit.has_queue then
      leave_place(a, ticket)
    end
    if a.book and amount ~= cost then
      fold_book(a, limit, FOREVER)
    end
    settle(a, limit, now, cost, amount, ticket)
  elseif op == RENEW then
    renew(a, limit, now, ticket)
  elseif op == GIVE_UP and a.book then
    give_up(a)
  elseif op == RESET then
    if a.book and recall(a) then
      return
    end
    return forget(a)
  end
  changed(a, a.algorithm.whole_at(a, limit))
end

local requests, reply, scratch = ARGV[3], { pack('<d', now) }, {}

local function no_result(why)
  return pack(RESULT, why, 0, 0, 0, 0, 0, 0, 0)
end

-- Returns whether the item lets its request in.
local function judge(op, item, a, limit, dry_run)
  local verdict, used, pending, wait, ban, spared
  if a.book then
    verdict, used, pending, wait, ban, spared = look_booked(a, limit, item.cost, op)
  elseif limit.has_queue then
    verdict, used, pending, wait, ban = look_queued(a, limit, item.ticket, item.waited)
  else
    verdict, used, pending, wait, ban = look(a, limit, now, item.cost)
  end
  item.verdict, item.used, item.pending, item.wait, item.ban, item.spared = verdict, used, pending, wait, ban, spared
  return verdict == ALLOWED or dry_run == 1 and verdict ~= LEASED
end

local function reserve(item, a, limit)
  local ticket, whole_at
  if a.book then
    ticket, whole_at = charge_booked(a, limit, item.cost)
  else
    ticket, whole_at = a.algorithm.charge(a, limit, now, item.cost, item.ticket)
  end
  if limit.reserves == PENDING then
    item.pending = item.pending + item.cost
    mark(a, a.marks.banned_until, item.pending, now + PENDING_TIME)
  end
  local reserved = has_receipts(limit) and not issue_receipt(a, limit, item.ticket, ticket) and UNNAMED or 1
  local result = pack(RESULT, ALLOWED, reserved, ticket, item.used + item.cost, item.pending, item.wait, changed(a, whole_at), 0)
  if item.is_new and a.expires and is_common[limit] and not has_receipts(limit) then
    local value = encode_account(a)
    limit.template = {
      cost = item.cost, result = result, value = value, expires = a.expires, expiry = expiry(a.expires),
      snapshot = pack(SNAPSHOT, #value, 0, 0) .. value,
    }
  end
  return result
end

local function decline(item, a, limit, may_ban)
  local whole_at = a.algorithm.whole_at(view_of(a, limit), limit)
  local could_start_ban = may_ban and limit.ban > 0 and item.ban == 0
  if could_start_ban and item.verdict == REFUSED and not item.spared and earns_ban(limit, item.used, item.pending) then
    item.ban, item.wait = limit.ban, math.max(item.wait, limit.ban)
    ban_until(a, now + limit.ban)
    changed(a, whole_at)
  end
  return pack(RESULT, item.verdict, 0, 0, item.used, item.pending, item.wait, math.max(0, whole_at - now), item.ban)
end

local function run(op, count, position, answered)
  local admitted, decides = op == RESERVE, op == RESERVE or op == JUDGE
  for i = 1, count do
    local key, limit, dry_run, crowded, cost, ticket, measure, request = unpack(ITEM, requests, position + (i - 1) * ITEM_SIZE)
    limit = limits[limit]
    local item = scratch[i] or {
      key = 0, limit = 0, cost = 0, ticket = 0, waited = 0, is_new = 0, template = 0,
      verdict = 0, used = 0, pending = 0, wait = 0, ban = 0,
    }
    scratch[i] = item
    local is_new = admitted and not accounts[key] and crowded == 0 and not value_of(key, limit.algorithm)
    local template = is_new and limit.template and limit.template.cost == cost and limit.template
    item.key, item.limit, item.cost, item.ticket = key, limit, cost, ticket
    item.is_new, item.template = is_new, template
    item.waited = op == SETTLE and 0 or measure
    local a = not template and account_of(key, limit, crowded)
    if a then
      if not decides and op ~= PEEK and op ~= LOOK then
        update(op, a, limit, cost, measure, ticket, request)
      end
      admitted = judge(op, item, a, limit, dry_run) and admitted
    end
  end

  for i = 1, count do
    local item = scratch[i]
    local key, limit, template = item.key, item.limit, item.template
    if template and not admitted then
      judge(op, item, account_of(key, limit), limit)
    end
    local a = accounts[key]
    if template and admitted then
      reply[answered + i] = template.result
      values[key], template_of[key] = template.value, template
    elseif not a then
      reply[answered + i] = no_result(CROWDED)
    elseif admitted and item.verdict == ALLOWED then
      reply[answered + i] = reserve(item, a, limit)
    else
      reply[answered + i] = decline(item, a, limit, decides)
    end
    if item.waited > 0 and a and admitted then
      leave_place(a, item.ticket)
    elseif item.waited > 0 and a and (decides or op == LOOK) then
      take_place(a, limit, item.ticket, item.waited)
    end
  end
end

-- A report is a request of one item. Its result has, in the places of "reserved", the
-- ticket and the usage: whether the lease is shared, its end, and its units.
local function run_sync(_, _, position, answered)
  local key, limit, _, crowded, _, _, _, _, report_at = unpack(ITEM, requests, position)
  limit = limits[limit]
  local a = account_of(key, limit, crowded)
  if not a then
    reply[answered + 1] = no_result(CROWDED)
    return
  end
  local lease, ends = sync(a, limit, requests, report_at)
  a.expires, synced[key] = now, true
  if lease then
    reply[answered + 1] = pack(RESULT, ALLOWED, lease.shared and 1 or 0, ends, lease.units, 0, 0, 0, 0)
  else
    reply[answered + 1] = no_result(listening == 0 and UNHEARD or ALLOWED)
  end
end

do
  local position = 1
  while position <= #requests do
    local op, count, size, deadline
    op, count, size, deadline, position = unpack(REQUEST, requests, position)
    local answered, failure = #reply, nil
    if work >= MAX_WORK then
      failure = DEFERRED
    elseif deadline ~= 0 and now > deadline then
      failure = LATE
    else
      work = work + 3 * count
      -- One damaged key must not fail the requests that share its batch.
      local ran, cause = pcall(op == SYNC and run_sync or run, op, count, position, answered)
      if not ran then
        failure = type(cause) == 'string' and string.find(cause, MOVING_ERROR, 1, true) and MOVING or FAILED
      end
    end
    for i = 1, failure and count or 0 do
      reply[answered + i] = no_result(failure)
      local a = failure == FAILED and accounts[unpack(ITEM, requests, position + (i - 1) * ITEM_SIZE)]
      if a and not a.expires then
        a.damaged = true
      end
    end
    position = position + size
  end
end

-- Adds an account's snapshot to the reply, and writes the account if it has changed.
local function close(a, limit, many_pages)
  local algorithm, view = a.algorithm, view_of(a, limit)
  local value, pages = encode_account(view), algorithm.may_be_list and algorithm.older_pages(view, many_pages) or ''
  if a.expires and a.book then
    local whole_at = algorithm.whole_at(view, limit)
    local expires = save_book(a, whole_at)
    if expires then
      a.expires = expires
    else
      changed(a, algorithm.whole_at(a, limit))
    end
    view = nil
  end
  if a.expires then
    local differs = algorithm.may_be_list and algorithm.before_save(a) or view ~= a
    local stored = differs and encode_account(a) or value
    if algorithm.may_be_list and algorithm.save_list(a, stored) then
      redis.call('PEXPIREAT', a.key, expiry(a.expires))
    else
      redis.call('SET', a.key, stored, 'PXAT', expiry(a.expires))
    end
  end
  reply[#reply + 1] = pack(SNAPSHOT, #value, #pages, a.book and stranded_in(a.book) > 0 and 1 or 0)
  reply[#reply + 1] = pages == '' and value or value .. pages
end

for i = 1, #KEYS do
  local a, template = accounts[i], template_of[i]
  if a and a.queue_changed then
    save_queue(a)
  end
  if template and not a then
    redis.call('SET', KEYS[i], template.value, 'PXAT', template.expiry)
    reply[#reply + 1] = template.snapshot
  elseif not a or a.algorithm.writes_itself or a.damaged and not a.expires then
    reply[#reply + 1] = pack(SNAPSHOT, 0, 0, 0)
  else
    close(a, limit_of[i], synced[i])
  end
end

return table.concat(reply)
