# Three Cortex-M4 images. `make logger.elf LZ4=DIR` needs LZ4's sources, and `make settings.elf RAPIDJSON=DIR` its headers.
# `make lua.elf LUA=DIR` needs Lua's sources, and GCC.
# TOOLCHAIN is gcc or clang, and LAUNCHER goes in front of the compiler.

TOOLCHAIN = gcc
CPU = -mcpu=cortex-m4 -mthumb -mfloat-abi=soft
GCC = arm-none-eabi-gcc $(CPU)

ifeq ($(TOOLCHAIN),gcc)
CC = $(LAUNCHER) $(GCC) -specs=nano.specs
LEVEL = -Os
LDFLAGS = -nostartfiles
LDLIBS = -lm
else
CC = $(LAUNCHER) clang-22 --target=thumbv7em-none-eabi $(CPU)
LEVEL = -Oz
HEADERS := $(shell $(GCC) -specs=nano.specs -xc++ -E -v /dev/null 2>&1 | grep '^ /.*include' | grep -v -e cc1 -e '[0-9]/include')
CPPFLAGS = -fshort-enums -nostdlibinc $(addprefix -isystem,$(HEADERS))
LDFLAGS = -fuse-ld=lld -nostdlib
LDLIBS := $(foreach name,m c_nano gcc,$(shell $(GCC) -print-file-name=lib$(name).a))
endif

CFLAGS = $(LEVEL) -DNDEBUG -ffunction-sections -fdata-sections
CXXFLAGS = $(CFLAGS) -std=c++17 -fno-exceptions -fno-rtti -fno-threadsafe-statics
LZ4_OBJECTS = lz4.o lz4hc.o lz4frame.o xxhash.o
LUA_OBJECTS = $(patsubst %,l%.o,api auxlib baselib code corolib ctype debug do dump func gc lex mathlib mem object \
	opcodes parser state string strlib table tablib tm undump utf8lib vm zio)
vpath %.c $(LZ4) $(LUA)

logger.elf: board.o heap.o logger.o liblz4.a
settings.elf: board.o heap.o settings.o
lua.elf: board.o heap.o scripted.o $(LUA_OBJECTS)
lua.elf: CPPFLAGS += -DLUA_USE_C89 -I$(LUA)
lua.elf: LDFLAGS += -specs=nosys.specs
%.elf:
	$(CC) $(LEVEL) $(LDFLAGS) -T cortex-m.ld -Wl,--gc-sections $^ $(LDLIBS) -o $@ $(TRIMTAB_LDFLAGS)

liblz4.a: $(LZ4_OBJECTS)
	rm -f $@ && arm-none-eabi-gcc-ar rcs $@ $^
%.o: %.c
	$(CC) $(CPPFLAGS) $(CFLAGS) $(addprefix -I,$(LZ4)) -c $< -o $@ $(TRIMTAB_CFLAGS)
%.o: %.cc
	$(CC) $(CPPFLAGS) $(CXXFLAGS) -w -I$(RAPIDJSON) -c $< -o $@ $(TRIMTAB_CFLAGS)
