#!lua name=match
-- A baseline: muster's matching in Redis. The sorted set holds the open jobs in order of rank, and
-- each member is its job's number and eight bounds, packed, so that a search reads no other key.

local PAGE = 64
local LAYOUT = '<ddddddddd'

local function values_of(args)
  return tonumber(args[1]), tonumber(args[2]), tonumber(args[3]), tonumber(args[4])
end

-- Reads the set page by page, up to the first match.
redis.register_function('scan', function(keys, args)
  local a, b, c, d = values_of(args)
  local unpack = struct.unpack
  for start = 0, redis.call('ZCARD', keys[1]) - 1, PAGE do
    local page = redis.call('ZRANGE', keys[1], start, start + PAGE - 1)
    for i = 1, #page do
      local job, a0, a1, b0, b1, c0, c1, d0, d1 = unpack(LAYOUT, page[i])
      if a >= a0 and a <= a1 and b >= b0 and b <= b1 and c >= c0 and c <= c1
          and d >= d0 and d <= d1 then
        return job
      end
    end
  end
  return -1
end)

local jobs, version

-- Keeps the set unpacked between calls, and reads it again only when a version key has changed.
redis.register_function('cached', function(keys, args)
  local a, b, c, d = values_of(args)
  local latest = redis.call('GET', keys[2])
  if latest ~= version then
    jobs, version = redis.call('ZRANGE', keys[1], 0, -1), latest
    for i = 1, #jobs do
      jobs[i] = {struct.unpack(LAYOUT, jobs[i])}
    end
  end
  local list = jobs
  for i = 1, #list do
    local job = list[i]
    if a >= job[2] and a <= job[3] and b >= job[4] and b <= job[5] and c >= job[6] and c <= job[7]
        and d >= job[8] and d <= job[9] then
      return job[1]
    end
  end
  return -1
end)
