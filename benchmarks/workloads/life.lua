-- Conway's Life, and a recursion in coroutines: arithmetic, indexing and calls.
local size, cells = 48, {}
for place = 0, size * size - 1 do cells[place] = place * place % 7 < 3 and 1 or 0 end
for _ = 1, 150 do
  local following = {}
  for place = 0, size * size - 1 do
    local around = -cells[place]
    for row = -1, 1 do
      for column = -1, 1 do around = around + cells[(place + row * size + column) % (size * size)] end
    end
    following[place] = (around == 3 or around == 2 and cells[place] == 1) and 1 or 0
  end
  cells = following
end
local function descend(depth)
  if depth == 0 then return coroutine.yield(1) end
  descend(depth - 1)
  descend(depth - 1)
end
local leaves = 0
for leaf in coroutine.wrap(function() descend(18) end) do leaves = leaves + leaf end
print(leaves, cells[100])
