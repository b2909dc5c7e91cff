/* One bug a sample. A flag under which the compiler no longer reports one of them costs a warning. */
typedef __SIZE_TYPE__ size_t;
void use(void *);
int next(void);
int table[4];

#line 1 "an index past the end"
int constant_index(void) { return table[4]; }

#line 1 "an index that a test puts out of range"
int ranged_index(int i) { return i > 3 ? table[i] : 0; }

#line 1 "a loop that runs once too often"
int long_loop(void) {
    int sum = 0;
    for (int i = 0; i <= 4; i++) sum += table[i];
    return sum;
}

#line 1 "a bad index that a helper is given"
static int element(int i) { return table[i]; }
int through_helper(void) { return element(7); }

#line 1 "a bad index that a field holds"
int through_field(void) {
    struct { int index, other; } pair = {5, next()};
    return table[pair.index] + pair.other;
}

#line 1 "a variable that is never set"
int never_set(void) { int value; return value; }

#line 1 "a variable that is set on one path"
int sometimes_set(int flag) {
    int value;
    if (flag) value = next();
    use(0);
    return next() ? value : 0;
}

#line 1 "a field that is never set"
int field_never_set(void) { struct { int set, unset; } pair; pair.set = next(); return pair.set + pair.unset; }

#line 1 "a copy past the end of a buffer"
void long_copy(const char *from) { char to[8]; size_t count = 12; __builtin_memcpy(to, from, count); use(to); }

#line 1 "a string that does not fit"
void long_string(void) { char to[4]; __builtin_strcpy(to, "too long"); use(to); }

#line 1 "a number that does not fit its buffer"
void long_number(int n) { char to[3]; if (n > 999 && n < 5000) __builtin_sprintf(to, "%d", n); use(to); }

#line 1 "a string that loses its end"
void cut_string(const char *from) { char to[8]; __builtin_strncpy(to, from, sizeof to); use(to); }

#line 1 "a null pointer that is followed"
int follows_null(int flag) { int *pointer = flag ? table : 0; return *pointer; }

#line 1 "a null argument"
size_t null_argument(void) { const char *text = 0; return __builtin_strlen(text); }

#line 1 "the address of a local that is returned"
int *escapes(int flag) { int local = next(); int *pointer = flag ? &local : table; return pointer; }

#line 1 "memory that is used after it is freed"
int after_free(int *pointer) { __builtin_free(pointer); return *pointer; }

#line 1 "a static array that is freed"
void frees_static(void) { int *pointer = table; __builtin_free(pointer); }

#line 1 "an allocation of negative size"
void *negative_size(int count) { return count < 0 ? __builtin_malloc(count) : 0; }
