/* Two frames of 1,000 bytes, one on top of the other: of two handlers, or of main and a handler in a table in RAM. */
#define CONTROL(offset) (*(volatile unsigned *)(0xE000ED00 + (offset)))
#define WITH_A_LARGE_FRAME(action) volatile char bytes[1000]; bytes[0] = 1; action; __asm__ volatile("dsb\nisb"); bytes[1] = 1
enum { STATE = 0x04, TABLE = 0x08, PRIORITIES = 0x20, RAISE_TICK = 1 << 26, RAISE_PENDING = 1 << 28 };

#ifdef NESTED
void tick_handler(void) { WITH_A_LARGE_FRAME(); }
void pending_handler(void) { WITH_A_LARGE_FRAME(CONTROL(STATE) = RAISE_TICK); }

int main(void) {
    CONTROL(PRIORITIES) = 0xFF << 16;
    CONTROL(STATE) = RAISE_PENDING;
    __asm__ volatile("dsb\nisb");
}
#else
static void (*volatile table[16])(void) __attribute__((aligned(256)));
static void late_handler(void) { WITH_A_LARGE_FRAME(); }
void pending_handler(void) {}

int main(void) {
    table[15] = late_handler;
    CONTROL(TABLE) = (unsigned)table;
    WITH_A_LARGE_FRAME(CONTROL(STATE) = RAISE_TICK);
}
#endif
