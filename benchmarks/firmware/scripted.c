/* A device that is scripted in Lua. It runs a script that uses each of the libraries which need no files. */
#include "board.h"
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function readings(count)\n"
    "  return coroutine.wrap(function() for i = 1, count do coroutine.yield(i, i * 7919 % 101) end end)\n"
    "end\n"
    "local log = setmetatable({}, {__index = table, __tostring = function(self) return self:concat(',') end})\n"
    "for time, value in readings(40) do log:insert(value ~ time << 1) end\n"
    "log:sort(function(a, b) return a > b end)\n"
    "say(tostring(log))\n"
    "say((tostring(log):gsub('(%d)(%d+)', function(first, rest) return rest:reverse() .. first end)))\n"
    "say(('%5s %04x %q'):format('id', math.floor(math.sqrt(1e7) + 2 ^ 0.5), 'a\\tb'))\n"
    "say(select(2, pcall(function() return log.missing.field end)))\n"
    "say(table.concat({string.unpack('<i2s1', string.pack('<i2s1', -5, utf8.char(72, 228)))}, ' '))\n"
    "local twice = load(string.dump(function(n) local t <close> = nil; return n // 1 * 2 end))\n"
    "for i = 1, 2000 do log[i % 50 + 1] = {twice(i), tostring(i)} end\n"
    "collectgarbage()\n"
    "say(#log .. ' ' .. log[7][1])\n";

static const luaL_Reg libraries[] = {
    {LUA_GNAME, luaopen_base},        {LUA_COLIBNAME, luaopen_coroutine}, {LUA_TABLIBNAME, luaopen_table},
    {LUA_STRLIBNAME, luaopen_string}, {LUA_MATHLIBNAME, luaopen_math},    {LUA_UTF8LIBNAME, luaopen_utf8},
};

static int say(lua_State *state) {
    board_print(luaL_checkstring(state, 1));
    board_print("\n");
    return 0;
}

int main(void) {
    lua_State *state = luaL_newstate();
    for (unsigned i = 0; i < sizeof libraries / sizeof *libraries; i++)
        luaL_requiref(state, libraries[i].name, libraries[i].func, 1);
    lua_register(state, "say", say);
    int status = luaL_dostring(state, script);
    if (status)
        board_print(lua_tostring(state, -1));
    lua_close(state);
    return status;
}
