/* What the compilers call by themselves. */
void *memcpy(void *to, const void *from, __SIZE_TYPE__ length) {
    while (length--)
        ((volatile char *)to)[length] = ((const char *)from)[length];
    return to;
}

#ifdef __arm__
void *__aeabi_memcpy(void *, const void *, __SIZE_TYPE__) __attribute__((alias("memcpy")));
#endif
