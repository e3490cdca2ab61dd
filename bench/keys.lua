-- Makes wrk send keys, and print its results as a line of JSON. Arguments: the header's
-- name, or "body"; the pattern; the number of keys; how their names start; the turn to start from.

local requests, turn = {}, 0
local before, after

local function request_of(place, key)
  if place == 'body' then
    return wrk.format('POST', nil, { ['Content-Type'] = 'application/json' }, '{"user":"' .. key .. '","password":"correct horse"}')
  end
  wrk.headers[place] = key
  return wrk.format()
end

-- Built beforehand, because wrk shares the cores with the server.
function init(args)
  local place, pattern, keys, name = args[1], args[2], tonumber(args[3]), args[4]
  turn = tonumber(args[5])
  if pattern == 'new' then
    before, after = request_of(place, name .. '#'):match('(.*)#(.*)')
    return
  end
  for key = 1, keys do
    requests[key] = request_of(place, name .. key)
  end
  if pattern == 'skewed' then -- key n gets about 1/n of the first one's requests
    local each = requests
    requests = {}
    math.randomseed(turn)
    for i = 1, 10 * keys do
      requests[i] = each[math.floor(keys ^ math.random())]
    end
  end
end

function request()
  turn = turn + 1
  return before and before .. turn .. after or requests[turn % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests":%d,"micros":%d,"rejected":%d,"socketErrors":%d,"p50":%d,"p99":%d}',
    summary.requests, summary.duration, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
