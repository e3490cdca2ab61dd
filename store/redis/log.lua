#!lua flags=allow-oom
-- Edits the log of entries. It runs on a full server too, which is when a ban is needed.
--
--   ARGV[1], ARGV[2]  the length and the last record that the log must have, or -1 for any
--   ARGV[3]           how many records to drop from its start
--   ARGV[4]...        the records to append

local key, expected = KEYS[1], tonumber(ARGV[1])
local length = redis.pcall('LLEN', key)
if type(length) == 'table' and string.find(length.err, 'WRONGTYPE', 1, true) then
  redis.call('DEL', key)
end
length = redis.call('LLEN', key)

if expected >= 0 and (length ~= expected or length > 0 and redis.call('LINDEX', key, '-1') ~= ARGV[2]) then
  return 0
end
if #ARGV > 3 then
  redis.call('RPUSH', key, unpack(ARGV, 4))
else
  redis.call('LTRIM', key, ARGV[3], '-1')
end
return 1
