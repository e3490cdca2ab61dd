-- A metered reservation leaves its ticket in a key of its own until it is settled. So a
-- settlement can tell whether its reservation is here, which its node does not know after a
-- call without an answer, or after Redis has lost data.

local RECEIPT_GRACE = 86400 * SECOND

local function receipt_key(a, request)
  return key_beside(a) .. digits(request)
end

local function has_receipts(limit)
  return limit.metered and limit.reserves == PENDING
end

-- It outlasts all that the reservation could count for, and a day of outage. Returns false on a
-- server that is giving the slot away, which takes no new key.
local function issue_receipt(a, limit, request, ticket)
  return not redis.pcall('SET', receipt_key(a, request), digits(ticket), 'PXAT', expiry(now + 2 * limit.lapse + RECEIPT_GRACE)).err
end

-- Returns the cost, the amount and the ticket to settle with. Without a reservation the whole
-- amount is due now, unless this settlement has been sent before and may be what took it.
local function redeem_receipt(a, request, again, cost, amount, ticket)
  local key = receipt_key(a, request)
  local found = read_beside(key)
  if found then
    redis.call('DEL', key)
    return cost, amount, tonumber(found) or ticket
  elseif again then
    return 0, 0, 0
  end
  return 0, amount, 0
end
