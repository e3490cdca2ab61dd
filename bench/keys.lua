-- Makes wrk send keys in turn, and print its results as a line of JSON.
-- Arguments: the header's name, the number of keys, the key to start from.

local requests, turn = {}, 0

-- Built beforehand, because wrk shares the cores with the server.
function init(args)
  local header, keys = args[1], tonumber(args[2])
  for key = 1, keys do
    requests[key] = wrk.format(nil, nil, { [header] = "key-" .. key })
  end
  turn = tonumber(args[3])
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests":%d,"micros":%d,"rejected":%d,"socketErrors":%d,"p50":%d,"p99":%d}',
    summary.requests, summary.duration, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
