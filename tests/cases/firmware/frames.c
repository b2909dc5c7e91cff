#include "frames.h"

const char *next_frame(const char *text, struct frame *frame) {
    enum { IDLE, COMMAND, COLON, BODY, ESCAPED } state = IDLE;
    for (char c; (c = *text++);) {
        switch (state) {
        case IDLE:
            state = c == '<' ? COMMAND : IDLE;
            break;
        case COMMAND:
            frame->command = c - '0', frame->length = 0;
            state = c >= '0' && c <= '9' ? COLON : IDLE;
            break;
        case COLON:
            state = c == ':' ? BODY : IDLE;
            break;
        case BODY:
            if (c == '>')
                return text;
            if (c == '\\') {
                state = ESCAPED;
                break;
            }
            /* fall through */
        case ESCAPED:
            state = frame->length < sizeof frame->bytes ? BODY : IDLE;
            if (state == BODY)
                frame->bytes[frame->length++] = c;
        }
    }
    return 0;
}

void sort(unsigned char *bytes, int length) {
    for (int gap = length / 2; gap; gap /= 2)
        for (int i = gap; i < length; i++)
            for (int j = i; j >= gap && bytes[j - gap] > bytes[j]; j -= gap) {
                unsigned char held = bytes[j];
                bytes[j] = bytes[j - gap], bytes[j - gap] = held;
            }
}

int pack(const struct frame *frame, unsigned char *packed) {
    int length = 0;
    for (int i = 0, run; i < frame->length; i += run) {
        for (run = 1; i + run < frame->length && frame->bytes[i + run] == frame->bytes[i];)
            run++;
        if (run > 2 || frame->bytes[i] > 127)
            packed[length++] = 128 + run;
        else if (run == 2)
            packed[length++] = frame->bytes[i];
        packed[length++] = frame->bytes[i];
    }
    return length;
}

unsigned checksum(const unsigned char *bytes, int length) {
    unsigned crc = ~0u;
    for (int i = 0; i < length; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? crc >> 1 ^ 0xEDB88320u : crc >> 1;
    }
    return ~crc;
}

/* Only LTO sees that one unit is ever asked for. */
unsigned converted(unsigned reading, char unit) {
    if (unit == 'F')
        return reading * 9 / 5 + 32;
    if (unit == 'V')
        return reading * 3300 / 4095 + reading * reading / 100003;
    if (unit == 'L')
        return (reading * reading * 37 + reading * 1021) / (reading + 777);
    return unit == '%' ? reading * 100 / 65521 : reading;
}

unsigned spare(unsigned x) { return x * x * 7 + (x >> 3) + checksum((unsigned char *)&x, sizeof x); }
