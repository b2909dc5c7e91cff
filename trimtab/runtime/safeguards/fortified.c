/* As under _FORTIFY_SOURCE: each memset is checked only if the compiler carries its buffer's size to it. */
typedef __SIZE_TYPE__ size_t;
void use(char *);

#define CLEAR(to, count) __builtin___memset_chk(to, 0, count, __builtin_object_size(to, 0))

static inline void reset(char *to, size_t count) {
    CLEAR(to, count);
    use(to); use(to + 1); use(to + 2); use(to + 3);
}

void direct(size_t count) { char bytes[8]; CLEAR(bytes, count); use(bytes); }
void on_heap(size_t count) { char *bytes = __builtin_malloc(12); CLEAR(bytes, count); use(bytes); }
void first(size_t count) { char bytes[24]; reset(bytes, count); }
void second(size_t count) { char bytes[40]; reset(bytes, count); }
void third(size_t count) { char bytes[56]; reset(bytes, count); }
