/* What newlib asks of the board. */
#include "board.h"

extern char bss_end[], stack_limit[];

void *_sbrk(int bytes) {
    static char *end = bss_end;
    if (bytes > stack_limit - end)
        return (void *)-1;
    end += bytes;
    return end - bytes;
}

void abort(void) { board_exit(98); }
