-- Sorts, groups and formats records: tables, strings, closures and the collector.
local seed, total = 7, 0
local function draw(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 65536 % limit
end
for _ = 1, 6 do
  local orders, by_customer = {}, {}
  for number = 1, 12000 do
    orders[number] = {customer = "c" .. draw(900), price = draw(10000) / 100, count = draw(9) + 1}
  end
  table.sort(orders, function(a, b) return a.price * a.count < b.price * b.count end)
  for _, order in ipairs(orders) do
    local lines = by_customer[order.customer] or {}
    lines[#lines + 1] = ("%d x %d"):format(order.count, order.price // 1)
    by_customer[order.customer] = lines
  end
  for _, lines in pairs(by_customer) do
    for count in table.concat(lines, ";"):gmatch("(%d+) x") do total = total + tonumber(count) end
  end
end
print(total)
