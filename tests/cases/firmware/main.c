/* A console that takes framed commands, and answers with a checksum. */
#include "board.h"
#include "frames.h"

static unsigned sum(const struct frame *frame) {
    unsigned total = 0;
    for (int i = 0; i < frame->length; i++)
        total += frame->bytes[i] * (i + 1);
    return converted(total, 'C');
}

static unsigned median(const struct frame *frame) {
    struct frame sorted = *frame;
    sort(sorted.bytes, sorted.length);
    return sorted.bytes[sorted.length / 2];
}

static unsigned runs(const struct frame *frame) {
    unsigned char packed[2 * sizeof frame->bytes];
    return checksum(packed, pack(frame, packed));
}

unsigned (*commands[])(const struct frame *) = {sum, median, runs};
char input[] = "<0:meter>junk<1:zebra crossing><2:aaaabbbcc\\>d><1:x><7:bad><2:>";

int main(void) {
    struct frame frame;
    for (const char *rest = input; (rest = next_frame(rest, &frame));) {
        board_print_number(frame.command < 3 ? commands[frame.command](&frame) : 0);
        board_print("\n");
    }
    return 0;
}
