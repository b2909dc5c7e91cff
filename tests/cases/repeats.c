/* Code that repeats: with and without a call at its end, under a condition, and with addresses from a pool. */
#include "board.h"
#define KEEP __attribute__((noipa))

struct channel { int gain, offset, limit, last; };
struct channel channels[4] = {{3, 5, 700}, {7, -2, 90}, {2, 11, 4000}, {9, 1, 55}};
volatile int sample = 17, total;

KEEP void report(const char *label, int first, int second, int third) {
    board_print(label);
    board_print_number(first + second * 3 + third);
    board_print("\n");
}

#define FILTER(channel)                                          \
    do {                                                         \
        int value = sample * (channel)->gain + (channel)->offset; \
        (channel)->last = value > (channel)->limit ? 77 : value; \
        total = total * 5 ^ (channel)->last;                     \
    } while (0)

#define READER(attributes, name, number)                    \
    attributes int name(struct channel *channel) {          \
        report(#name, number, 0, 0);                        \
        FILTER(channel);                                    \
        report("filtered ", channel->last, 4321, total);    \
        FILTER(channel);                                    \
        return total + number;                              \
    }

READER(KEEP, first, 1)
READER(KEEP, second, 2)
READER(KEEP, third, 3)
READER(KEEP __attribute__((section(".ramfunc"))), placed, 4)

KEEP int leaf(struct channel *channel) {
    FILTER(channel);
    return total;
}

KEEP int with_assembly(struct channel *channel) {
    __asm__ volatile("nop");
    report("filtered ", channel->last, 4321, total);
    FILTER(channel);
    return total;
}

int main(void) {
    report("sum ", first(channels) + second(channels + 1), third(channels + 2), placed(channels + 3));
    report("sum ", leaf(channels), with_assembly(channels + 1), 0);
    return 0;
}
