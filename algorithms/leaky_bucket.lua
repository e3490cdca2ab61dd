local bucket = algorithm_named('token_bucket')
local leaky = {}
leaky.decode, leaky.encode, leaky.charge, leaky.whole_at = bucket.decode, bucket.encode, bucket.charge, bucket.whole_at
leaky.backdate, leaky.surcharge = bucket.backdate, bucket.surcharge

function leaky.look(b, limit, now)
  local last, tokens, fraction, rate = bucket.at(b, limit, now)
  local used = fraction > 0 and tokens + 1 or tokens
  if used == 0 then
    return 0, 0, 0
  end
  local turn_at = last + bucket.refill_time(limit, tokens, fraction, rate)
  return used, turn_at - now > limit.max_wait and turn_at - limit.max_wait or 0, turn_at
end

function leaky.refund(b, limit, now, cost, ticket)
  if ticket == bucket.whole_at(b, limit) then
    bucket.refund(b, limit, now, cost, ticket)
  end
end

return leaky
