/* Start a program on QEMU's mps2-an386, and give it newlib's standard output and exit through semihosting. */
#include <stdlib.h>

int main(int, char **);

static void call_host(int operation, const void *argument) {
    register int first __asm__("r0") = operation;
    register const void *second __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(first) : "r"(second) : "memory");
}

void _exit(int status) {
    const int block[] = {0x20026, status};
    for (;;)
        call_host(0x20, block);
}

int _write(int file, const char *text, int length) {
    for (int i = 0; i < length; i++)
        call_host(0x03, text + i);
    return length;
}

void _fini(void) {}

void reset(void) {
    static char *words[] = {"program", NULL};
    exit(main(1, words));
}

static void fault(void) { _exit(99); }

__attribute__((section(".vectors"), used)) void (*const vectors[])(void) = {(void (*)(void))0x20400000, reset, fault, fault};
