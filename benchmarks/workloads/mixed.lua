-- Sorting, strings, recursion, pcall errors and coroutines. The argument is the number of rounds.
local seed = 1
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 65536 % limit
end

local function sorting()
  local items = {}
  for i = 1, 3000 do items[i] = random(30000) end
  table.sort(items, function(a, b) return a > b end)
  return items[1] + items[1500]
end

local function strings()
  local words, seen = {}, {}
  for i = 1, 1500 do words[i] = string.format("w%d_%s", random(400), string.rep("ab", i % 4)) end
  local distinct = 0
  for word in table.concat(words, " "):gsub("ab", "X"):gmatch("%S+") do
    if not seen[word] then seen[word], distinct = true, distinct + 1 end
  end
  return distinct
end

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function errors()
  local function risky(n)
    if n % 3 == 0 then error({code = n}) end
    if n % 7 == 0 then return n + nil end
    return n
  end
  local failed = 0
  for i = 1, 2000 do
    if not pcall(risky, i) then failed = failed + 1 end
  end
  return failed
end

local function coroutines()
  local sum = 0
  for _ = 1, 20 do
    for value in coroutine.wrap(function()
      for i = 1, 100 do pcall(coroutine.yield, i * 0.5) end
    end) do sum = sum + value end
  end
  return math.floor(sum)
end

print("start")
for round = 1, tonumber(arg[1]) do
  print(round, sorting(), strings(), fibonacci(21), errors(), coroutines())
end
